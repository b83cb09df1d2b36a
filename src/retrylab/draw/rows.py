"""Tell a trace as the rows of a sequence diagram."""

import itertools
from collections import Counter, defaultdict

from retrylab.draw.names import Names, counted, seconds
from retrylab.draw.row import EXTENSIONS, Lane, Row, Tone
from retrylab.draw.turns import Turns
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.message_states import Whereabouts
from retrylab.trace.trace import Trace
from retrylab.trace.unacknowledged import Unacknowledged

PRINTS_PER_ATTEMPT = 10  # the rest are in the worker's log

WHEREABOUTS = {
    Whereabouts.QUEUED: "is waiting for its turn",
    Whereabouts.RUNNING: "has not ended",
    Whereabouts.PAUSED: "is waiting for the site",
    Whereabouts.SCHEDULED: "is scheduled, {delay} after it was sent",
    Whereabouts.DELAYED_BY_BROKER: "waits in the broker, until {delay} after it was sent",
    Whereabouts.LEAVING: "is held by a worker that is shutting down",
    Whereabouts.ABANDONED: "stays unacknowledged, until a worker finds its visibility timeout over",
    Whereabouts.UNCONSUMED: "is on the queue {queue!r}, which no worker reads",
    Whereabouts.ELSEWHERE: "went to another broker than the one that the worker reads",
    Whereabouts.UNROUTED: "is lost: its exchange has no queue for its routing key",
    Whereabouts.MISSING: (
        "is on no queue that a worker reads: it was routed to none, or has expired, overflowed or"
        " been purged"
    ),
    Whereabouts.STOPPED: "was stopped when the worker was replaced",
    Whereabouts.DISCARDED: "was discarded when the worker was replaced",
}
_ANSWERS = {
    "acknowledged": "acknowledges the message",
    "rejected": "rejects the message, which is dropped",
    "requeued": "puts the same message back",
}


def rows_of(trace: Trace, names: Names) -> list[Row]:
    narrator = _Narrator(trace, names)
    rows = narrator.rows
    clock: dict[str, float] = defaultdict(float)
    skipped = dict(trace.skipped_waits)
    for event in trace.events:
        attempt = trace.deliveries.get(event.strand)
        if attempt and isinstance(event, ev.Started | ev.Intervened) and event.strand in skipped:
            rows.append(_skip(attempt, skipped.pop(event.strand), names))
        if isinstance(event, ev.Restored) and (spared := trace.skipped_timeouts.get(event)):
            text = "the lab skips the wait for the visibility timeout"
            rows.append(Row(Lane.queue, None, text, "skip", measured=f"+{spared:.3f} s"))
        if row := narrator.row_for(event, attempt):
            if event.within == ev.CRASH_TEST and isinstance(event, ev.Published):
                row.text, row.waits = f"the crash test sends a rival, {row.text}", True
            elif event.within:
                row.text = f"in {event.within}: {row.text}"
            row.text = names.without_ids(row.text)
            # A message is timed from the start of its sending, which may itself have printed.
            clock[event.strand] = max(clock[event.strand], event.at - narrator.zero)
            row.seconds, row.event = clock[event.strand], event
            row.attempt, row.worker = row.attempt or attempt, row.worker or event.worker
            rows.append(row)
    drawn = {row.attempt for row in rows}
    gone = {attempt for attempt in narrator.given_back if not attempt.of(ev.Started)}
    gone |= {attempt for attempt in trace.deliveries.values() if attempt.of(ev.Orphaned)}
    in_worker = {
        a.message: a
        for a in trace.deliveries.values()
        if a in drawn and a not in gone and not a.of(ev.Finished)
    }
    for message, where in trace.unfinished.items():
        if where is Whereabouts.LOST:  # a problem says so
            continue
        what = WHEREABOUTS[where].format(delay=seconds(message.delay), queue=message.queue)
        attempt = in_worker.get(message)
        lane = Lane.worker if attempt else Lane.queue
        text, worker = f"{names.message(message)} {what}", attempt.worker if attempt else ""
        rows.append(Row(lane, None, text, "open", worker=worker, attempt=attempt))
    return rows


def _skip(attempt: Attempt, skipped: float, names: Names) -> Row:
    delay = attempt.message.delay
    wait = f"{seconds(delay)} wait" if delay else "wait for the rate limit"
    if delay and skipped > delay + 1:
        wait += " and the rate limit"
    text = f"the lab skips the {wait} of {names.briefly(attempt)}"
    spared = f"+{skipped:.3f} s"
    return Row(
        Lane.worker, None, text, "skip", measured=spared, worker=attempt.worker, attempt=attempt
    )


class _Narrator:
    """Is given each event in causal order, and remembers what it has said."""

    def __init__(self, trace: Trace, names: Names) -> None:
        self.rows: list[Row] = []
        self.zero = min((message.at for message in trace.tasks.values()), default=0)
        self.given_back: set[Attempt] = set()  # as a connection closed
        self._names = names
        self._trace = trace
        self._turns = Turns(trace, names)
        self._unacknowledged = Unacknowledged()
        self._stoppers = {c: r for a in trace.attempts for r, c in a.stopped_exceptions.items()}
        self._swallowed = {(c.strand, c.serial) for c in trace.swallowed_retries}
        self._raised: dict[tuple[str, int], tuple[ev.Raised, Row]] = {}
        self._prints = Counter(line.strand for line in trace.of(ev.Logged) if line.printed)
        self._printed: Counter[str] = Counter()
        self._cuts = {(cut.strand, cut.what): cut for cut in trace.of(ev.Cut)}
        self._gets: set[tuple[str, str]] = set()
        self._restored_unstarted = _restored_before_they_started(trace)
        self._started: set[str] = set()  # messages
        self._taken: set[Attempt] = set()
        self._endings = 0  # of any attempt, so far
        self._endings_when_queued: dict[str, int] = {}

    def row_for(self, event: ev.Event, attempt: Attempt | None) -> Row | None:
        row = self._turns.row(event, attempt) or self._row_for(event, attempt)
        self._unacknowledged.add(event)
        return row

    def _row_for(self, event: ev.Event, attempt: Attempt | None) -> Row | None:
        here = Lane.caller if event.strand == ev.CALLER else Lane.worker
        if isinstance(event, ev.Published | ev.Restored | ev.Answered):
            self._endings_when_queued[event.message] = self._endings
        self._endings += isinstance(event, ev.Ended | ev.Intervened)
        match event:
            case ev.Published():
                return Row(here, Lane.queue, self._published(event, attempt))
            case ev.Copied():
                return Row(Lane.queue, None, "a second copy of the message is queued", waits=True)
            case ev.Released(gate=ev.CRASH_TEST) | ev.Resumed(gate=ev.CRASH_TEST):
                return None
            case ev.Disturbed(how=how, description=text):
                tone: Tone = "" if how == "resumes" else "bad"
                return Row(here, None, f"the crash test {text}", tone)
            case ev.Restored():
                return self._restored(event)
            case ev.Revoked(task_id=task_id):
                return Row(here, None, f"revokes {self._names.task(task_id)}")
            case ev.Wrote():
                return self._wrote(event, attempt, here)
            case ev.Forgot(task_id=task_id):
                return Row(here, Lane.backend, f"forget() on {self._names.task(task_id)}")
            case ev.Got():
                return self._got(event, here)
        if attempt and (row := self._in_worker(event, attempt)):
            return row
        return next(filter(None, (e.row(event, attempt, self._names) for e in EXTENSIONS)), None)

    def _in_worker(self, event: ev.Event, attempt: Attempt) -> Row | None:
        worker = Lane.worker
        match event:
            case ev.Received():
                return self._received(attempt)
            case ev.Started():
                return self._start(attempt)
            case ev.Answered() if attempt in self.given_back:
                return Row(worker, None, "can no longer acknowledge the message", "bad")
            case ev.Answered(how=how) if attempt.of(ev.Started) or how == "requeued":
                return Row(worker, Lane.queue, _ANSWERS[how])
            case ev.Finished() if attempt.was_turned_away and not attempt.of(ev.Intervened):
                return Row(worker, None, "is done with the message, and has not run it", "bad")
            case ev.Intervened(description=text):
                if self._names.several_tasks:
                    text = f"{self._names.task(attempt.message.task_id)}: {text}"
                return Row(worker, None, text, "bad")
            case ev.CalledBack(task=task):
                way = "eagerly, with no message" if event.eagerly else "as a plain function"
                return Row(worker, None, f"calls {task.rpartition('.')[2]} {way}")
            case ev.Reported():
                return Row(worker, Lane.backend, "reports to the chord")
            case ev.Raised():
                return self._raise(event)
            case ev.Caught() if (event.strand, event.serial) in self._raised:
                return self._catch(event)
            case ev.Command(words=words, reply=reply):
                return Row(worker, Lane.bookkeeping, f"Redis: {' '.join(words)} gives {reply}")
            case ev.Logged(printed=True):
                return self._print(event)
            case ev.Cut(count=None):  # said where it begins, with the count at its end
                return Row(worker, None, left_out(self._cuts[event.strand, event.what]), "open")
            case ev.Ended(how="returned", value=value):
                return Row(worker, None, f"returns {value}")
            case ev.Ended():
                # With a serial, a row above has already given its message.
                error = event.value if event.serial is None else event.exception
                row = Row(worker, None, f"{error} reaches the worker")
                if event.is_retry and event is attempt.ending:
                    row.tone = "bad" if attempt.retry_sent_nothing else "good"
                return row
            case ev.Waiting(task_ids=task_ids):
                return Row(
                    worker, None, f"calls get() on {self._names.tasks(task_ids)}", waits=True
                )
        return None

    def _restored(self, restored: ev.Restored) -> Row:
        names, sent = self._names, self._trace.messages.get(restored.message)
        name = names.message(sent) if sent else "a message"
        if restored.overdue:
            which = name if self._trace.turns and names.several_tasks else "the message"
            return Row(Lane.queue, None, f"visibility timeout: {which} is put back", "bad")
        taken = next(iter(self._unacknowledged.put_back_by(restored)), None)
        attempt = self._trace.deliveries.get(taken.strand) if taken else None
        if attempt:
            self.given_back.add(attempt)
        turns = self._trace.turns
        stops = any(isinstance(t, ev.ShuttingDown) and t.worker == restored.worker for t in turns)
        if stops and taken and not taken.from_rabbitmq:  # Redis would do nothing by itself
            return Row(Lane.worker, Lane.queue, f"puts {name} back, as it stops", attempt=attempt)
        why = "consumer timeout" if restored.consumer_timeout else "the connection has closed"
        tone: Tone = "bad" if restored.consumer_timeout else ""
        return Row(Lane.queue, None, f"{why}: {name} is put back", tone, attempt=attempt)

    def _published(self, message: ev.Published, sender: Attempt | None) -> str:
        text = self._names.call(message)
        is_retry = bool(sender and sender.is_retried_by(message))
        if sender and is_retry:
            same_call = message.arguments == sender.message.arguments
            text = "retry" if same_call else f"retry as {text}"
            text += "" if message.delay else " at once"
        elif sender and sender.message.task_id == message.task_id:
            text += " under the same id"
        elif number := self._names.number(message):
            text += f" as {number}"
        if message.delay:
            text += f" in {seconds(message.delay)}"
        if message.queue and message.queue != "celery":
            text += f" on {message.queue!r}"
        if message.priority and not is_retry:
            text += f" with priority {message.priority}"
        return text

    def _received(self, attempt: Attempt) -> Row | None:
        """Drawn apart from the start only for a reason that does not depend on the clock."""
        message, name = attempt.message, self._names.briefly(attempt)
        early = itertools.takewhile(lambda e: not isinstance(e, ev.Started), attempt.events)
        acted_on = attempt.was_turned_away or any(e.within for e in early)
        if acted_on and not message.delay:
            row = Row(Lane.queue, Lane.worker, f"takes {name}")
        elif message.message in self._started:
            return None
        elif message.waits_in_broker:
            row = Row(Lane.queue, Lane.worker, f"takes {name}, which the broker has held until now")
        elif message.delay:
            row = Row(Lane.queue, Lane.worker, f"takes {name}, and holds it", waits=True)
        elif attempt.events[0] in self._restored_unstarted:
            row = Row(Lane.queue, Lane.worker, f"takes {name}, to run in its turn", waits=True)
        else:
            return None
        self._taken.add(attempt)
        return row

    def _start(self, attempt: Attempt) -> Row:
        message = attempt.message.message
        self._started.add(message)
        row = Row(Lane.queue, Lane.worker, self._names.attempts[attempt], "start", starts=True)
        if attempt in self._taken:
            row.source, row.target = Lane.worker, None
        elif self._endings > self._endings_when_queued[message]:
            # It may have been prefetched. Whether it was is a race, so only its time can tell.
            row.measured = f"taken at +{max(0, attempt.events[0].at - self.zero):.3f} s"
        return row

    def _raise(self, raised: ev.Raised) -> Row:
        quote = f"raised at {raised.place}", raised.source
        row = Row(Lane.worker, None, raised.description, quotes=[quote])
        if (raised.strand, raised.serial) in self._swallowed:
            row.text, row.tone = "Retry is swallowed", "bad"
        self._raised[raised.strand, raised.serial] = raised, row
        return row

    def _catch(self, caught: ev.Caught) -> Row | None:
        key = caught.strand, caught.serial
        raised, row = self._raised[key]
        if caught in self._stoppers:
            quote = f"caught at {caught.place}", caught.source
        elif caught.in_library or key in self._swallowed:
            return None  # it passed the exception on, and must not take the blame
        else:
            quote = f"caught and raised again at {caught.place}", caught.source
        if self.rows[-1] is row:
            row.quotes.append(quote)
            return None
        text = row.text if key in self._swallowed else raised.exception
        later = Row(Lane.worker, None, text, row.tone, [quote])
        if key in self._swallowed:  # something was done on the way, as in a `finally`
            row.text, row.tone = raised.description, ""
        self._raised[key] = raised, later
        return later

    def _print(self, line: ev.Logged) -> Row | None:
        self._printed[line.strand] += 1
        if self._printed[line.strand] <= PRINTS_PER_ATTEMPT:
            return Row(Lane.worker, None, f"prints: {line.text}")
        if self._printed[line.strand] > PRINTS_PER_ATTEMPT + 1:
            return None
        more = counted(self._prints[line.strand] - PRINTS_PER_ATTEMPT, "more line")
        return Row(Lane.worker, None, f"prints {more}: see the worker's log")

    def _wrote(self, write: ev.Wrote, attempt: Attempt | None, lane: Lane) -> Row:
        text = write.text
        if attempt.message.task_id != write.task_id if attempt else self._names.several_tasks:
            text += f" for {self._names.task(write.task_id)}"
        if write.error:
            return Row(lane, Lane.backend, f"{text}: not stored, {write.error}", "bad")
        if not write.stored:
            return Row(lane, Lane.backend, f"{text}: dropped", "bad")
        if write.replaces_a_result:
            previous = write.previous_text
            return Row(lane, Lane.backend, f"{text}: stored, replacing {previous}", "bad")
        where = " in the caller's reply queue" if write.as_reply else ""
        return Row(lane, Lane.backend, f"{text}: stored{where}")

    def _got(self, got: ev.Got, lane: Lane) -> Row | None:
        text = f"get() {outcome_of(got)}"
        if self._names.several_tasks:
            text = f"{self._names.tasks(got.task_ids)}: {text}"
        if lane is Lane.caller:
            if (got.strand, text) in self._gets:  # as when its cell is run again
                return None
            self._gets.add((got.strand, text))
        return Row(Lane.backend, lane, text) if got.state else Row(lane, None, text)


def _restored_before_they_started(trace: Trace) -> set[ev.Received]:
    held: dict[str, ev.Received] = {}
    found = set()
    for event in trace.events:
        if isinstance(event, ev.Received):
            held[event.strand] = event
        elif isinstance(event, ev.Started):
            held.pop(event.strand, None)
        elif isinstance(event, ev.Orphaned) and event.strand in held:
            found.add(held[event.strand])
        elif isinstance(event, ev.Restored):
            found |= {taken for taken in held.values() if taken.message == event.message}
    return found


def outcome_of(got: ev.Got) -> str:
    return got.how if got.how == "timed out" else f"{got.how} {got.value}"


def left_out(cut: ev.Cut) -> str:
    count = f"{cut.count:,} more" if cut.count else "the rest"
    return f"the lab stops recording after {cut.limit} {cut.what}, and leaves out {count}"
