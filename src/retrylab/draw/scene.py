"""Where everything is at one moment of a run."""

from dataclasses import dataclass, field
from typing import Any

from retrylab.draw.names import Names, seconds
from retrylab.draw.summary import LISTED
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace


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

    def __post_init__(self) -> None:
        self._messages = {sent.message: sent for sent in self.trace.of(ev.Published)}

    def apply(self, event: ev.Event, attempt: Attempt | None) -> None:
        match event:
            case ev.Published():
                self.queue.append(event)
                self.caller = self.caller if attempt else "free to go on"
            case ev.Restored(message=message) if message in self._messages:
                self.queue.append(self._messages[message])
                if not isinstance(event, ev.Copied):
                    self.unacked = [a for a in self.unacked if a.message.message != message]
            case ev.Wrote(stored=True):
                self.backend[event.task_id] = event.text
            case ev.Forgot():
                self.backend.pop(event.task_id, None)
            case ev.Got(strand=ev.CALLER, how=how):
                self.caller = f"get() {how}" if how == "timed out" else f"get() {how} {event.value}"
        if attempt:
            self._apply_in_worker(event, attempt)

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
            case ev.Intervened(kind=kind) if kind != "soft limit":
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
            "main process": [Chip(names.message(a.message), _waiting(a)) for a in self.held],
            "children": [
                Chip(names.attempts[a], f"line {line}" if line else "")
                for a, line in self.running.items()
            ],
            "result backend": [
                Chip(f"{names.task(i)}: {text}") for i, text in self.backend.items()
            ],
        }
        return {part: _first_few(chips, names) for part, chips in found.items()}


def _waiting(attempt: Attempt) -> str:
    return f"{seconds(attempt.message.delay)} delay" if attempt.message.delay else ""


def _first_few(chips: list[Chip], names: Names) -> list[Chip]:
    shown = [Chip(names.without_ids(chip.name), chip.note) for chip in chips[:LISTED]]
    return [*shown, Chip(f"and {len(chips) - LISTED:,} more")] if chips[LISTED:] else shown


def _remove(items: list[Any], item: object) -> None:
    if item in items:
        items.remove(item)
