"""Rows and sentences for a running task: what it raises, catches, prints and returns."""

from retrylab.draw.description import Context, Description, describes, describes_in_attempt, silent
from retrylab.draw.names import counted, left_out
from retrylab.draw.row import Lane, Rank, Row, Tone, lane_of
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

PRINTS_PER_ATTEMPT = 10  # the rest are in the worker's log

# Celery acts on these, so it is never harmless to stop one.
_FOR_CELERY = ("Ignore", "Reject", "SoftTimeLimitExceeded", "MaxRetriesExceededError")

silent(ev.Reraised)  # it shows in the row of the handler
silent(ev.Failed, ev.NeverAwaited)  # these show beneath the timeline
silent(ev.Paused, ev.Released, ev.Resumed, ev.Synced)  # these only put other events in order


@describes_in_attempt(ev.Raised)
def _raised(event: ev.Raised, attempt: Attempt, context: Context) -> Description | None:
    if (repeats := context.handled_again.get(event)) == 0:
        return None
    key, quote = (event.strand, event.serial), (f"raised at {event.place}", event.source)
    row = Row(Lane.worker, None, event.description, rank=_rank(event, context), quotes=[quote])
    if repeats:
        row.text += f", and {repeats:,} more like it, all caught"
    if event.is_retry and key in context.final_handlers:
        row.text, row.tone = "Retry is swallowed", "bad"
    context.exceptions[key] = event, row
    place = event.place.capitalize() if event.in_cell else event.place  # not a file's name
    return Description(row, f"{place} raises {event.description}", is_fault=False)


def _rank(event: ev.Raised, context: Context) -> Rank:
    is_stopped = (event.strand, event.serial) in context.final_handlers
    if event.is_retry:
        return Rank.detail  # the row of its end says enough
    if not is_stopped or event.exception in _FOR_CELERY:
        return Rank.fault
    return Rank.routine if event in context.handled_by_helpers else Rank.story


@describes_in_attempt(ev.Caught)
def _caught(event: ev.Caught, attempt: Attempt, context: Context) -> Description | None:
    key = event.strand, event.serial
    if key not in context.exceptions:
        return None
    raised, earlier = context.exceptions[key]
    is_swallowed = raised.is_retry and key in context.final_handlers
    if context.final_handlers.get(key) is event:
        quote = f"caught at {event.place}", event.source
        what = "Retry, so the worker never sees it" if is_swallowed else "it"
        sentence = f"The handler at {event.place} catches {what}"
    elif event.in_library or is_swallowed:
        return None  # it passed the exception on, and must not take the blame
    else:
        quote, sentence = (f"caught and raised again at {event.place}", event.source), ""
        earlier.rank = Rank.story if raised.is_retry else earlier.rank
    if context.rows[-1] is earlier:
        earlier.quotes.append(quote)
        return Description(None, sentence, is_fault=is_swallowed)
    row = Row(Lane.worker, None, raised.exception, earlier.tone, earlier.rank, [quote])
    if is_swallowed:  # something was done on the way, as in a `finally`
        row.text, earlier.text, earlier.tone = earlier.text, raised.description, ""
    context.exceptions[key] = raised, row
    return Description(row, sentence)


@describes_in_attempt(ev.Ended)
def _ended(event: ev.Ended, attempt: Attempt, context: Context) -> Description:
    who = event.within or "The task"
    if event.how == "returned":
        row = Row(Lane.worker, None, f"returns {event.value}")
        if not any(write.state == "SUCCESS" for write in attempt.of(ev.Wrote)):
            row.rank = Rank.story
        return Description(row, f"{who} {row.text}")
    # With a serial, a row above has already given its message.
    error = event.value if event.serial is None else event.exception
    row = Row(Lane.worker, None, f"{error} reaches the worker", rank=Rank.story)
    if event.serial is None and not event.is_retry:
        row.rank = Rank.fault
    if event.is_retry and event is attempt.ending:
        row.tone = "bad" if attempt.retry_sent_nothing else "good"
    return Description(row, f"{who} ends, as {event.exception} reaches the worker")


@describes_in_attempt(ev.NotRetried)
def _not_retried(event: ev.NotRetried, *_: object) -> Description:
    tone: Tone = "" if event.is_spent else "bad"
    row = Row(Lane.worker, None, f"retry() sends nothing: {event.why}", tone, Rank.fault)
    return Description(row, row.text)


@describes_in_attempt(ev.Intervened)
def _intervened(event: ev.Intervened, attempt: Attempt, context: Context) -> Description:
    names = context.names
    task = f"{names.task(attempt.message.task_id)}: " if names.several_tasks else ""
    sentence = f"The main process{names.of_worker(attempt)} steps in: {event.description}"
    return Description(Row(Lane.worker, None, task + event.description, "bad"), sentence)


@describes(ev.Disturbed)
def _disturbed(event: ev.Disturbed, *_: object) -> Description:
    tone: Tone = "" if event.how == "resumes" else "bad"
    return Description(
        Row(lane_of(event), None, f"the crash test {event.description}", tone, Rank.story)
    )


@describes(ev.Blocked)
def _blocked(event: ev.Blocked, *_: object) -> Description:
    text = f"the crash test refuses a connection to {event.server}"
    return Description(Row(lane_of(event), None, text, "bad"))


@describes_in_attempt(ev.CalledBack)
def _called_back(event: ev.CalledBack, *_: object) -> Description:
    way = "eagerly, with no message" if event.eagerly else "as a plain function"
    return Description(
        Row(Lane.worker, None, f"calls {event.task.rpartition('.')[2]} {way}", rank=Rank.story)
    )


@describes_in_attempt(ev.Logged)
def _logged(event: ev.Logged, attempt: Attempt, context: Context) -> Description | None:
    if not event.printed or (number := context.count("printed", attempt)) > PRINTS_PER_ATTEMPT + 1:
        return None
    if number <= PRINTS_PER_ATTEMPT:
        return Description(Row(Lane.worker, None, f"prints: {event.text}", rank=Rank.story))
    rest = sum(line.printed for line in attempt.of(ev.Logged)) - PRINTS_PER_ATTEMPT
    text = f"prints {counted(rest, 'more line')}: see the worker's log"
    return Description(Row(Lane.worker, None, text))


@describes_in_attempt(ev.Cut)
def _cut(event: ev.Cut, attempt: Attempt, context: Context) -> Description | None:
    # The row goes where the gap begins, with the count that is recorded at its end.
    if event.count is not None:
        return None
    return Description(
        Row(Lane.worker, None, left_out(attempt.cuts[event.what]), "open", Rank.story)
    )
