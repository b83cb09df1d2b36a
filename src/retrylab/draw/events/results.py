"""Rows and sentences for the result backend: writes, `get()` and `forget()`."""

from retrylab.draw.description import Context, Description, describes, describes_in_attempt, silent
from retrylab.draw.row import Lane, Rank, Row, Tone, lane_of
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

silent(ev.NotStored, ev.ReadBack)  # these show in the row of the write
silent(ev.Read)  # it only puts other events in order


@describes(ev.Wrote)
def _wrote(write: ev.Wrote, attempt: Attempt | None, context: Context) -> Description | None:
    names = context.names
    if write.error and write in context.trace.refused_writes:
        return _refused(write, attempt, context)
    named = f"{write.text} for {names.task(write.task_id)}"
    what = named if names.several_tasks else write.text
    tone: Tone = "bad"
    if write.error:
        outcome, sentence = f"not stored, {write.error}", f"Storing {what} fails with {write.error}"
    elif not write.stored:
        outcome, sentence = "dropped", f"The backend drops {what}, and keeps {write.previous_text}"
    elif write.replaces_a_result:
        outcome = f"stored, replacing {write.previous_text}"
        sentence = (
            f"The worker stores {what} in the result backend, in place of {write.previous_text}"
        )
    else:
        outcome, tone = "stored in the caller's reply queue" if write.as_reply else "stored", ""
        sentence = f"The worker stores {what} in the result backend"
    if attempt:  # the row's bar already says which task is writing
        what = write.text if attempt.message.task_id == write.task_id else named
    rank = Rank.detail if write.state in ("STARTED", "RETRY") else Rank.story
    row = Row(lane_of(write), Lane.backend, f"{what}: {outcome}", tone, rank)
    return Description(row, sentence, "store")


def _refused(write: ev.Wrote, attempt: Attempt | None, context: Context) -> Description | None:
    # Celery goes on to store the error as a FAILURE, from the child and from the main process.
    if context.count("refused", write.strand, write.task_id, write.state) > 1:
        return None
    is_that_error = context.count("refused", write.strand, write.task_id) > 1
    what = write.state if is_that_error else write.text
    if context.names.several_tasks and not (attempt and attempt.message.task_id == write.task_id):
        what += f" for {context.names.task(write.task_id)}"
    row = Row(lane_of(write), Lane.backend, f"{what}: not stored, the backend is down", "bad")
    return Description(row, f"Storing {what} fails, since the result backend is down", "store")


@describes(ev.Forgot)
def _forgot(event: ev.Forgot, _: Attempt | None, context: Context) -> Description:
    row = Row(
        lane_of(event),
        Lane.backend,
        f"forget() on {context.names.task(event.task_id)}",
        rank=Rank.story,
    )
    return Description(row, f"The caller calls {row.text}" if event.strand == ev.CALLER else "")


@describes_in_attempt(ev.Reported)
def _reported(_: ev.Reported, attempt: Attempt, context: Context) -> Description:
    sentence = f"The worker counts {context.names.task(attempt.message.task_id)} in its chord"
    return Description(Row(Lane.worker, Lane.backend, "reports to the chord"), sentence, "store")


@describes(ev.Waiting)
def _waiting(event: ev.Waiting, attempt: Attempt | None, context: Context) -> Description | None:
    if event.strand == ev.CALLER:
        return Description(None, "The caller calls get(), and waits for the result backend")
    if not attempt:
        return None
    text = f"calls get() on {context.names.tasks(event.task_ids)}"
    sentence = f"{event.within or 'The task'} {text}, and keeps its child busy"
    return Description(Row(Lane.worker, None, text, rank=Rank.story, waits=True), sentence)


@describes(ev.Got)
def _got(got: ev.Got, attempt: Attempt | None, context: Context) -> Description | None:
    tasks, lane = context.names.tasks(got.task_ids), lane_of(got)
    text = (f"{tasks}: " if context.names.several_tasks else "") + f"get() {got.outcome}"
    row = Row(Lane.backend, lane, text) if got.state else Row(lane, None, text)
    row.rank = Rank.fault if got.how == "timed out" else Rank.story
    if got.strand != ev.CALLER:
        return Description(row, f"That get() on {tasks} {got.outcome}" if attempt else "")
    if context.count("got", tuple(got.task_ids), got.outcome) > 1:  # as when its cell is run again
        return None
    return Description(row, f"The caller's get() {got.outcome}", "read" if got.state else "")
