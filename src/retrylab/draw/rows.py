"""Tell a trace as the rows of a sequence diagram."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum

from retrylab.draw.names import Names, short_url
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace, Whereabouts

PRINTS_PER_ATTEMPT = 10  # the rest are in the worker's log

SITE_ANSWERS = {
    "ok": "200",
    "down": "503",
    "busy": "429",
    "gone": "404",
    "slow": "200, slowly",
    "hang": "no answer",
    "hold": "kept waiting",
    "kill": "the process is killed",
}

WHEREABOUTS = {
    Whereabouts.QUEUED: "is waiting for its turn",
    Whereabouts.RUNNING: "has not ended",
    Whereabouts.HELD: "is waiting for the site",
    Whereabouts.SCHEDULED: "is scheduled, {delay:g} s after it was sent",
    Whereabouts.UNCONSUMED: "is on the queue {queue!r}, which no worker reads",
    Whereabouts.DISCARDED: "was discarded when the worker was replaced",
}


class Lane(IntEnum):
    caller = 0
    queue = 1
    worker = 2
    bookkeeping = 3
    backend = 4


@dataclass
class Row:
    """An arrow between two lanes, or a note on one."""

    source: Lane
    target: Lane | None
    text: str
    tone: str = ""  # "bad", "good", "start" or "open"
    quotes: list[tuple[str, str]] = field(default_factory=list)  # where, and the source line
    seconds: float | None = None
    attempt: Attempt | None = None


def rows_of(trace: Trace, names: Names) -> list[Row]:
    teller = _Teller(trace, names)
    start = min((message.at for message in trace.tasks.values()), default=0)
    clock: dict[str, float] = defaultdict(float)
    for event in trace.events:
        attempt = trace.deliveries.get(event.strand)
        if row := teller.tell(event, attempt):
            row.text = names.without_ids(row.text)
            # A message is timed from the start of its sending, which may itself have printed.
            clock[event.strand] = max(clock[event.strand], event.at - start)
            row.seconds, row.attempt = clock[event.strand], attempt
            teller.rows.append(row)
    for message in trace.of(ev.Published):
        if where := trace.unfinished.get(message):
            lane = Lane.worker if where in (Whereabouts.RUNNING, Whereabouts.HELD) else Lane.queue
            what = WHEREABOUTS[where].format(delay=message.delay, queue=message.queue)
            teller.rows.append(Row(lane, None, f"{names.message(message)} {what}", "open"))
    return teller.rows


class _Teller:
    def __init__(self, trace: Trace, names: Names) -> None:
        self.rows: list[Row] = []
        self._names = names
        self._swallowed = {(caught.strand, caught.serial) for caught in trace.swallowed_retries}
        self._exception_rows: dict[tuple[str, int], Row] = {}
        self._prints: Counter[str] = Counter()
        self._gets: set[tuple[str, str]] = set()

    def tell(self, event: ev.Event, attempt: Attempt | None) -> Row | None:
        worker = Lane.worker
        here = worker if attempt else Lane.caller
        match event:
            case ev.Published():
                return Row(here, Lane.queue, self._published(event, attempt))
            case ev.Started() if attempt:
                return Row(Lane.queue, worker, self._names.attempts[attempt], "start")
            case ev.Restored():
                return Row(Lane.queue, None, "visibility timeout: the message is put back", "bad")
            case ev.CalledBack(task=task):
                return Row(worker, None, f"calls {task.rpartition('.')[2]} as a plain function")
            case ev.Reported():
                return Row(worker, Lane.backend, "reports to the chord")
            case ev.Requested(url=url, answer=answer):
                return Row(worker, None, f"GET {short_url(url)}: {SITE_ANSWERS[answer]}")
            case ev.Released(url=url):
                return Row(Lane.caller, None, f"lets {short_url(url)} answer")
            case ev.Resumed() if attempt:
                return Row(worker, None, f"{self._names.attempts[attempt]} gets its page", "start")
            case ev.AtLine():
                return self._exception(event)
            case ev.Marked(url=url, status=status):
                return Row(worker, Lane.bookkeeping, f"mark {short_url(url)} {status}")
            case ev.Command(words=words, reply=reply):
                command = " ".join(map(short_url, words))
                return Row(worker, Lane.bookkeeping, f"Redis: {command} gives {reply}")
            case ev.Logged(printed=True) if self._prints[event.strand] < PRINTS_PER_ATTEMPT:
                self._prints[event.strand] += 1
                return Row(worker, None, f"prints: {event.text}")
            case ev.Ended(how="returned", value=value):
                return Row(worker, None, f"returns {value}")
            case ev.Ended(value=value, serial=serial):
                # With a serial, a row above has already given its message.
                error = value if serial is None else value.partition(":")[0]
                return Row(worker, None, f"{error} reaches the worker", "good" * (value == "Retry"))
            case ev.Intervened(kind="requeued"):
                return Row(worker, Lane.queue, event.description)
            case ev.Intervened():
                return Row(worker, None, self._about(attempt, event.description), "bad")
            case ev.Wrote():
                return self._wrote(event, attempt)
            case ev.Waiting(task_ids=task_ids):
                return Row(worker, None, f"calls get() on {self._list(task_ids)}")
            case ev.Got():
                return self._got(event, here)
        return None

    def _published(self, message: ev.Published, sender: Attempt | None) -> str:
        text = self._names.call(message)
        if sender and sender.message.task_id == message.task_id and message.retries:
            same_call = message.arguments == sender.message.arguments
            text = "retry" if same_call else f"retry as {text}"
            text += "" if message.delay else " at once"
        elif "#" in (name := self._names.task(message.task_id)):
            text += f" as #{name.partition('#')[2]}"
        if message.delay:
            text += f" in {message.delay:g} s"
        return text if message.queue == "celery" else f"{text} on {message.queue!r}"

    def _exception(self, event: ev.AtLine) -> Row | None:
        key = event.strand, event.serial
        verb = "raised" if isinstance(event, ev.Raised) else "caught"
        quote = f"{verb} at {event.place}", event.source
        if self.rows and self._exception_rows.get(key) is self.rows[-1]:
            self.rows[-1].quotes.append(quote)
            return None
        text = event.description if isinstance(event, ev.Raised) else event.exception
        row = Row(Lane.worker, None, text, quotes=[quote])
        if key in self._swallowed:
            row.text, row.tone = "Retry is swallowed", "bad"
        self._exception_rows[key] = row
        return row

    def _wrote(self, write: ev.Wrote, attempt: Attempt | None) -> Row:
        text = f"{write.state} {write.value}".strip()
        if attempt.message.task_id != write.task_id if attempt else self._names.several_tasks:
            text += f" for {self._names.task(write.task_id)}"
        if write.stored:
            return Row(Lane.worker, Lane.backend, f"{text}: stored")
        return Row(Lane.worker, Lane.backend, f"{text}: dropped", "bad")

    def _got(self, got: ev.Got, lane: Lane) -> Row | None:
        text = f"get() {outcome_of(got)}"
        if self._names.several_tasks:
            text = f"{self._list(got.task_ids)}: {text}"
        if (got.strand, text) in self._gets:  # as when its cell is run again
            return None
        self._gets.add((got.strand, text))
        return Row(Lane.backend, lane, text) if got.state else Row(lane, None, text)

    def _about(self, attempt: Attempt | None, text: str) -> str:
        if attempt and (self._names.several_tasks or not attempt.of(ev.Started)):
            return f"{self._names.task(attempt.message.task_id)}: {text}"
        return text

    def _list(self, task_ids: list[str]) -> str:
        names = [self._names.task(task_id) for task_id in task_ids]
        return ", ".join(names) if len(names) <= 3 else f"a group of {len(names)}"


def outcome_of(got: ev.Got) -> str:
    return got.how if got.how == "timed out" else f"{got.how} {got.value}"
