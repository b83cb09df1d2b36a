"""Where everything is at one moment of a run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from retrylab.draw.names import Names, seconds
from retrylab.draw.summary import LISTED
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.message_states import Whereabouts
from retrylab.trace.trace import Trace

WAITS = "waits in get()"


@dataclass(frozen=True)
class Chip:
    """A message, an attempt or a result, in one of the parts."""

    name: str
    note: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.note})" if self.note else self.name


@dataclass
class Scene:
    trace: Trace
    names: Names
    caller: str = ""
    queue: list[ev.Published] = field(default_factory=list)
    unacked: list[Attempt] = field(default_factory=list)
    held: list[Attempt] = field(default_factory=list)
    running: dict[Attempt, int] = field(default_factory=dict)  # with the line that it is on
    backend: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, str] = field(default_factory=dict)  # of workers that are not at work

    def __post_init__(self) -> None:
        self._messages = self.trace.messages
        self._turns = set(self.trace.turns)
        for turn in reversed(self.trace.turns):
            self.conditions.pop(ev.worker_concerned(turn), None)
            if isinstance(turn, ev.WorkerJoined):
                self.conditions[turn.worker] = "not started"

    def apply(self, event: ev.Event, attempt: Attempt | None) -> None:
        match event:
            case ev.Published():
                self.queue.append(event)
                self.caller = self.caller if attempt else "free to go on"
            case ev.Restored(message=message) if message in self._messages:
                self.queue.append(self._messages[message])
                if not isinstance(event, ev.Copied):
                    self._give_back(event)
            case ev.Missed(message=message) if message in self._messages:
                if self.trace.unfinished.get(self._messages[message]) is Whereabouts.MISSING:
                    _remove(self.queue, self._messages[message])
            case ev.WorkerJoined() if event in self._turns:
                self.conditions.pop(event.worker, None)
            case ev.ShuttingDown(how=how) if event in self._turns:
                self.conditions[event.worker] = f"{how} shutdown"
            case ev.WorkerEnded() if event in self._turns:
                self.conditions[event.worker] = "gone"
                self.held = [a for a in self.held if a.worker != event.worker]
                self.running = {a: n for a, n in self.running.items() if a.worker != event.worker}
            case ev.Wrote(stored=True):
                self.backend[event.task_id] = event.text
            case ev.Forgot():
                self.backend.pop(event.task_id, None)
            case ev.Waiting(strand=ev.CALLER):
                self.caller = WAITS
            case ev.Got(strand=ev.CALLER, how=how):
                self.caller = f"get() {how}" if how == "timed out" else f"get() {how} {event.value}"
        if attempt:
            self._apply_in_worker(event, attempt)

    def _give_back(self, restored: ev.Restored) -> None:
        for attempt in list(self.unacked):
            its_own = restored.overdue or attempt.worker == restored.worker
            if its_own and attempt.message.message == restored.message:
                self.unacked.remove(attempt)
                if not restored.overdue:  # a scan does not tell the worker that holds it
                    _remove(self.held, attempt)

    def _apply_in_worker(self, event: ev.Event, attempt: Attempt) -> None:
        match event:
            case ev.Received():
                _remove(self.queue, attempt.message)
                self.unacked.append(attempt)
                self.held.append(attempt)
            case ev.Started(acks_late=acks_late):
                _remove(self.held, attempt)
                self.running[attempt] = 0
                if not acks_late:
                    _remove(self.unacked, attempt)
            case ev.Answered(how=how):
                self.running.pop(attempt, None)
                # If the visibility timeout has put it back already, there is nothing to put back.
                if how == "requeued" and attempt in self.unacked:
                    self.queue.append(attempt.message)
                _remove(self.unacked, attempt)
            case ev.Intervened(kind=kind) if kind not in ("soft limit", "not cancelled"):
                self.running.pop(attempt, None)
                if attempt in self.held:
                    self.held.remove(attempt)
                    _remove(self.unacked, attempt)
            case ev.Finished():
                self.running.pop(attempt, None)
                _remove(self.held, attempt)
            case _ if attempt in self.running and (event.line or isinstance(event, ev.Ended)):
                self.running[attempt] = event.line

    def parts(self) -> dict[str, list[Chip]]:
        names = self.names
        found = {
            "caller": [Chip(self.caller)] if self.caller else [],
            "queue": [Chip(names.message(sent)) for sent in self.queue],
            "unacknowledged": [Chip(names.message(a.message)) for a in self.unacked],
            **{part: chips for name in self.trace.workers for part, chips in self._worker(name)},
            "result backend": [
                Chip(f"{names.task(i)}: {text}") for i, text in self.backend.items()
            ],
        }
        return {part: _first_few(chips, names) for part, chips in found.items()}

    def _worker(self, name: str) -> Iterator[tuple[str, list[Chip]]]:
        names, whose = self.names, prefix_of(name, self.names)
        held = (attempt for attempt in self.held if attempt.worker == name)
        running = ((attempt, n) for attempt, n in self.running.items() if attempt.worker == name)
        yield f"{whose}state", [Chip(self.conditions[name])] if name in self.conditions else []
        yield f"{whose}main process", [Chip(names.message(a.message), _waiting(a)) for a in held]
        yield (
            f"{whose}children",
            [Chip(names.attempts[a], f"line {line}" if line else "") for a, line in running],
        )


def prefix_of(worker: str, names: Names) -> str:
    """What the names of its parts begin with."""
    return f"{worker}'s " if names.several_workers else ""


def _waiting(attempt: Attempt) -> str:
    return f"{seconds(attempt.message.delay)} delay" if attempt.message.delay else ""


def _first_few(chips: list[Chip], names: Names) -> list[Chip]:
    shown = [Chip(names.without_ids(chip.name), chip.note) for chip in chips[:LISTED]]
    return [*shown, Chip(f"and {len(chips) - LISTED:,} more")] if chips[LISTED:] else shown


def _remove(items: list[Any], item: object) -> None:
    if item in items:
        items.remove(item)
