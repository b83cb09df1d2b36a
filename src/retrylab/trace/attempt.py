"""One delivery of a message to the worker, and what the task did with it."""

from dataclasses import dataclass, field
from typing import TypeVar

from retrylab.trace import events as ev

E = TypeVar("E", bound=ev.Event)


@dataclass(eq=False)
class Attempt:
    message: ev.Published
    events: list[ev.Event] = field(default_factory=list)

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def met(self, kind: str) -> bool:
        """Whether the worker intervened in this way."""
        return any(event.kind == kind for event in self.of(ev.Intervened))

    @property
    def ending(self) -> ev.Ended | None:
        return next(iter(self.of(ev.Ended)), None)

    @property
    def retries_sent(self) -> list[ev.Published]:
        return [sent for sent in self.of(ev.Published) if sent.task_id == self.message.task_id]

    @property
    def stopped_exceptions(self) -> list[ev.Caught]:
        """For each exception that never left the task, the last handler that caught it."""
        if self.ending is None:
            return []
        last_handlers = {caught.serial: caught for caught in self.of(ev.Caught)}
        return [caught for caught in last_handlers.values() if caught.serial != self.ending.serial]

    @property
    def swallowed_retries(self) -> list[ev.Caught]:
        return [caught for caught in self.stopped_exceptions if caught.exception == "Retry"]
