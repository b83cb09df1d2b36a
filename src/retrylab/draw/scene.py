"""What a replay's picture shows in the caller, broker, workers, backend and bookkeeping."""

import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace

from retrylab.draw.names import Names, seconds
from retrylab.draw.row import Lane, Row
from retrylab.draw.summary import LISTED
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.delivery import DeliveryState
from retrylab.trace.message_states import Location, MessageStates
from retrylab.trace.trace import Trace


@dataclass(frozen=True)
class Chip:
    """A label in the picture: a message, an attempt, a result, or the state of a worker."""

    name: str
    note: str = ""
    is_off: bool = False  # a worker in this state is greyed out

    def __str__(self) -> str:
        return f"{self.name} ({self.note})" if self.note else self.name


_NOT_STARTED, _GONE = Chip("not started", is_off=True), Chip("gone", is_off=True)


@functools.singledispatch
def bookkeeping_entry(event: ev.Event, row: Row) -> str:
    """Return what the bookkeeping shows after an event. An extension registers its own."""
    return row.text


class Scene:
    """Steps through a trace. `MessageStates` says where the messages are at each step."""

    def __init__(self, trace: Trace, names: Names) -> None:
        self._trace = trace
        self._names = names
        self._states = MessageStates()
        self._caller = ""
        self._lines: dict[Attempt, int] = {}  # the line that each is on, in order of starting
        self._backend: dict[str, str] = {}
        self._bookkeeping: dict[Hashable, str] = {}  # by the data that each entry is about
        self._conditions: dict[str, Chip] = {}  # of the workers that are not at work
        for change in reversed(trace.worker_changes):
            self._conditions.pop(ev.worker_concerned(change), None)
            if isinstance(change, ev.WorkerJoined):
                self._conditions[change.worker] = _NOT_STARTED

    def apply(self, event: ev.Event, attempt: Attempt | None, row: Row | None) -> None:
        self._states.apply(event)
        if row and row.target is Lane.bookkeeping:
            self._bookkeeping[tuple(event.touches())] = bookkeeping_entry(event, row)
        if event in self._trace.worker_changes or event in self._trace.resets:
            self._change_worker(event)
        match event:
            case ev.Published() if not attempt:
                self._caller = "free to go on"
            case ev.Waiting(strand=ev.CALLER):
                self._caller = "waits in get()"
            case ev.Got(strand=ev.CALLER):
                self._caller = f"get() {event.outcome}"
            case ev.Wrote(stored=True):
                self._backend[event.task_id] = event.text
            case ev.ServerBack(is_empty=True) if "backend" in event.roles:
                self._backend.clear()
            case ev.Forgot():
                self._backend.pop(event.task_id, None)
        if attempt and isinstance(event, ev.Started):
            self._lines[attempt] = 0
        elif attempt and attempt in self._lines and (event.line or isinstance(event, ev.Ended)):
            self._lines[attempt] = event.line

    def _change_worker(self, event: ev.Event) -> None:
        match event:
            case ev.WorkerStarted():
                for name in self._trace.workers:
                    if self._conditions.get(name) is not _NOT_STARTED:
                        self._conditions[name] = _GONE
                self._conditions.pop(event.worker, None)
            case ev.WorkerJoined():
                self._conditions.pop(event.worker, None)
            case ev.ShuttingDown(how=how):
                self._conditions[event.worker] = Chip(f"{how} shutdown")
            case ev.WorkerEnded():
                self._conditions[event.worker] = _GONE

    def line_of(self, attempt: Attempt) -> int | None:
        """Return the line that an attempt is on: 0 if it is unknown, and None if not running."""
        delivery = self._states.deliveries.get(attempt.strand)
        is_running = delivery and delivery.is_running and not delivery.is_concluded
        return self._lines[attempt] if is_running else None

    def parts(self) -> dict[str, list[Chip]]:
        """Return the chips in each part of the picture, by the part's name."""
        names, trace = self._names, self._trace
        # A message that turned up later, or is on a queue that nobody reads, was never missing.
        queued = (
            sent
            for sent in self._states.queued
            if sent.message not in self._states.missing
            or trace.unfinished.get(sent) is not Location.MISSING
        )
        unacknowledged = self._attempts(lambda delivery: delivery.is_unacknowledged)
        down = self._states.outage.roles if self._states.outage else ()
        found = {
            "down": [Chip(role) for role in down],
            "caller": [Chip(self._caller)] if self._caller else [],
            "queue": [Chip(names.message(sent)) for sent in queued],
            "unacknowledged": [Chip(names.message(a.message)) for a in unacknowledged],
            **{part: chips for name in trace.workers for part, chips in self._worker(name)},
            "result backend": [Chip(f"{names.task(i)}: {to}") for i, to in self._backend.items()],
            "bookkeeping": [Chip(entry) for entry in self._bookkeeping.values()],
        }
        return {part: _first_few(chips, names) for part, chips in found.items()}

    def _attempts(self, wanted: Callable[[DeliveryState], bool]) -> list[Attempt]:
        strands = (each.strand for each in self._states.deliveries.values() if wanted(each))
        return list(filter(None, map(self._trace.deliveries.get, strands)))

    def _worker(self, name: str) -> Iterator[tuple[str, list[Chip]]]:
        names, whose = self._names, self._names.whose(name)
        held = self._attempts(lambda d: d.worker == name and d.is_waiting and not d.is_concluded)
        lines = {a: self.line_of(a) for a in self._lines if a.worker == name}
        running = {a: f"line {n}" if n else "" for a, n in lines.items() if n is not None}
        yield f"{whose}state", [self._conditions[name]] if name in self._conditions else []
        yield f"{whose}main process", [Chip(names.message(a.message), _delay(a)) for a in held]
        yield f"{whose}children", [Chip(names.attempts[a], line) for a, line in running.items()]


def _delay(attempt: Attempt) -> str:
    return f"{seconds(attempt.message.delay)} delay" if attempt.message.delay else ""


def _first_few(chips: list[Chip], names: Names) -> list[Chip]:
    shown = [replace(chip, name=names.without_ids(chip.name)) for chip in chips[:LISTED]]
    return [*shown, Chip(f"and {len(chips) - LISTED:,} more")] if chips[LISTED:] else shown
