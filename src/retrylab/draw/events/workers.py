"""Rows and sentences for a worker: its start, signals, shutdown, and what it leaves behind."""

from retrylab.draw.description import Context, Description, describes, describes_in_attempt, silent
from retrylab.draw.names import seconds
from retrylab.draw.row import Lane, Rank, Row, Tone
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

silent(ev.Consuming, ev.WorkerStarted)  # these show in the rows for unfinished messages
silent(ev.Noted)  # it is listed beneath the timeline

_SHUTDOWNS = {
    "warm": "starts no more tasks, and waits for those that are running",
    "soft": "gives running tasks {} to end",
    "cold": "waits for no task",
}


@describes(ev.WorkerJoined)
def _joined(event: ev.WorkerJoined, _: Attempt | None, context: Context) -> Description:
    return _worker_does(event, "starts", "turn", context)


@describes(ev.WorkerEnded)
def _ended(event: ev.WorkerEnded, _: Attempt | None, context: Context) -> Description:
    if event.error:
        return _worker_does(event, f"dies of {event.error}", "bad", context)
    if event.signal:
        return _worker_does(event, f"is killed by {event.signal}", "bad", context)
    return _worker_does(event, "exits", "turn", context)


def _worker_does(event: ev.Event, what: str, tone: Tone, context: Context) -> Description:
    row = Row(Lane.worker, None, f"{context.names.worker(event.worker)} {what}", tone, Rank.story)
    return Description(row, f"The worker {row.text if context.names.several_workers else what}")


@describes(ev.Signalled)
def _signalled(event: ev.Signalled, _: Attempt | None, context: Context) -> Description:
    text = f"{event.signal} to {context.names.worker(event.to)}"
    row = Row(Lane.caller, Lane.worker, text, "turn", Rank.story, worker=event.to)
    return Description(row, f"The caller sends {text}")


@describes(ev.Disconnected)
def _cut_off(event: ev.Disconnected, _: Attempt | None, context: Context) -> Description:
    text = f"cuts {context.names.worker(event.to)} off from the broker"
    row = Row(Lane.caller, Lane.worker, text, "turn", Rank.story, worker=event.to)
    return Description(row, f"The caller {text}")


@describes(ev.ShuttingDown)
def _stopping(event: ev.ShuttingDown, _: Attempt | None, context: Context) -> Description | None:
    changes = context.trace.worker_changes
    earlier = (e for e in reversed(changes[: changes.index(event)]) if e.worker == event.worker)
    last = next((e for e in earlier if isinstance(e, ev.ShuttingDown | ev.WorkerJoined)), None)
    if isinstance(last, ev.ShuttingDown) and last.how == event.how:
        return None
    who = context.names.worker(event.worker)
    what = _SHUTDOWNS[event.how].format(seconds(event.seconds))
    row = Row(Lane.worker, None, f"{event.how} shutdown: {who} {what}", "turn", Rank.story)
    return Description(row, f"In a {event.how} shutdown, {who} {what}")


@describes_in_attempt(ev.Orphaned)
def _orphaned(event: ev.Orphaned, attempt: Attempt, context: Context) -> Description:
    name = context.names.briefly(attempt)
    if event.was_running:
        ending = "unacknowledged" if event.unacknowledged else "and was acknowledged already"
        row = Row(Lane.worker, None, f"{name} ends with its worker, {ending}", "bad")
    else:
        row = Row(Lane.worker, None, f"{name} is left unacknowledged", rank=Rank.story)
    # A task's name keeps its case.
    return Description(row, row.text if context.names.several_calls else row.text.capitalize())
