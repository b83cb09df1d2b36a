"""The state of one delivery of a message to a worker. `MessageStates` keeps it up to date."""

from dataclasses import dataclass
from enum import Enum, auto

from retrylab.trace import events as ev


class Stage(Enum):
    RECEIVED = auto()
    SCHEDULED = auto()  # held until its delay is over
    DUE = auto()
    STARTED = auto()
    ENDED = auto()  # the task has returned or raised, and the worker has yet to finish
    FINISHED = auto()
    RETURNED = auto()  # unstarted, as its worker's connection closed
    ORPHANED = auto()  # its worker ended
    DISCARDED = auto()  # its worker was replaced


@dataclass(eq=False)
class DeliveryState:
    strand: str
    message: str
    worker: str
    from_rabbitmq: bool
    stage: Stage = Stage.RECEIVED
    is_unacknowledged: bool = True
    # The end of the delivery does not acknowledge it: only an `Answered` event does.
    needs_answer: bool = False
    # The main process has stopped the task, or has dealt with its outcome.
    is_concluded: bool = False
    # The event by which it went back on the queue as its worker's connection closed.
    returned_by: ev.Restored | None = None
    # The broker took it back, or its worker ended, before it started.
    was_overtaken: bool = False
    is_rate_limited: bool = False  # its worker holds it back for that
    has_left_the_pool: bool = False
    was_dropped_by_solo_pool: bool = False  # so it will have no `Finished`
    answer_failed: bool = False  # the broker was down, and still has it

    @property
    def is_waiting(self) -> bool:
        """Whether a worker holds it, and has not started it."""
        return self.stage in (Stage.RECEIVED, Stage.SCHEDULED, Stage.DUE)

    @property
    def is_running(self) -> bool:
        """Whether its task has started, and its worker has not finished with it."""
        return self.stage in (Stage.STARTED, Stage.ENDED)

    @property
    def is_active(self) -> bool:
        return self.is_waiting or self.is_running

    @property
    def is_abandoned(self) -> bool:
        """Whether the broker still keeps it for a worker that has ended."""
        return self.stage is Stage.ORPHANED and self.is_unacknowledged

    def apply(self, event: ev.Event) -> None:
        """Update it with an event of its own strand."""
        match event:
            case ev.Scheduled() if self.stage in (Stage.RECEIVED, Stage.SCHEDULED):
                self.stage = Stage.SCHEDULED
                self.is_rate_limited |= event.for_rate_limit
            case ev.Due() if self.is_waiting:
                self.stage, self.is_rate_limited = Stage.DUE, False
            # A task that was already in the pool starts even though its message was returned.
            case ev.Started() if self.is_waiting or self.stage is Stage.RETURNED:
                self.stage, self.is_concluded = Stage.STARTED, False
                self.needs_answer |= event.acks_late
                self.is_unacknowledged &= event.acks_late
            case ev.Ended(within="") if self.is_active:
                self.stage = Stage.ENDED
            case ev.AckFailed():
                self.answer_failed = self.needs_answer = self.is_unacknowledged = True
                if self.stage is Stage.FINISHED:
                    self.stage = Stage.ORPHANED
            case ev.PoolDone():
                self.has_left_the_pool = True
            case ev.Answered():
                self.is_concluded, self.is_unacknowledged = True, False
            case ev.Intervened(kind=kind) if kind not in ("soft limit", "not cancelled"):
                self.is_concluded = True
                self.needs_answer |= kind == "cancelled"
                if self.is_waiting and kind in ("revoked", "refused", "lab limit"):
                    self.is_unacknowledged = False
            case ev.Finished():
                self.is_unacknowledged &= self.needs_answer
                if self.is_active:
                    self.stage = Stage.ORPHANED if self.answer_failed else Stage.FINISHED
