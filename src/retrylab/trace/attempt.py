"""One delivery of a message to the worker, and what the task did with it."""

from dataclasses import dataclass
from typing import TypeVar

from retrylab.trace import events as ev

E = TypeVar("E", bound=ev.Event)


@dataclass(eq=False)
class Attempt:
    message: ev.Published
    events: list[ev.Event]

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def strand(self) -> str:
        return self.events[0].strand

    @property
    def worker(self) -> str:
        return self.events[0].worker

    @property
    def was_dropped_unstarted(self) -> bool:
        """Whether the worker finished with the message and never started the task."""
        over = any(isinstance(event, ev.Intervened | ev.Finished) for event in self.events)
        return over and not self.of(ev.Started)

    @property
    def ending(self) -> ev.Ended | None:
        """How the task ended. An exception from `before_start` ends it before it is called."""
        return next((e for e in self.of(ev.Ended) if e.within in ("", "before_start")), None)

    @property
    def error(self) -> str | None:
        """The exception or kill that failed the task. Retry and Ignore do not count as failures."""
        if self.is_left_to_run_again:
            return None
        killed = (e for e in self.of(ev.Intervened) if e.kind in ("hard limit", "lost"))
        if kill := next(killed, None):
            return kill.description
        ending = self.ending
        if ending and ending.how == "raised" and not (ending.is_retry or ending.is_ignore):
            return ending.value
        return next((failure.error for failure in self.of(ev.Failed)), None)

    @property
    def ended_well(self) -> bool:
        """Whether it is known to have done its work, or to have handed that on to a retry."""
        ending = self.ending
        if not ending or ending.never_run or self.error or self.is_left_to_run_again:
            return False
        return not (self.retry_sent_nothing or self.was_lost or self.interruption)

    @property
    def interruption(self) -> ev.Intervened | None:
        """The event by which the worker dropped the message, or stopped its task for good."""
        kinds = ("revoked", "refused", "lab limit")
        return next((event for event in self.of(ev.Intervened) if event.kind in kinds), None)

    @property
    def overrun_limit(self) -> float:
        """The time limit that it ran past with nothing to stop it, or else 0."""
        if not (self.ending and (starts := self.of(ev.Started))) or self.of(ev.Intervened):
            return 0
        limit = starts[0].time_limit
        return limit if self.ending.at - starts[0].at > limit else 0

    @property
    def is_left_to_run_again(self) -> bool:
        """Whether its message goes back on the queue, so that the task has not failed."""
        cut_off = self.was_cancelled and not self.had_ended_when_cancelled
        requeued = any(answer.how == "requeued" for answer in self.of(ev.Answered))
        return requeued or (cut_off and not self.was_lost)

    @property
    def was_cancelled(self) -> bool:
        return any(event.kind == "cancelled" for event in self.of(ev.Intervened))

    @property
    def had_ended_when_cancelled(self) -> bool:
        """Whether the task had already ended when the main process cancelled it."""
        # In a soft shutdown the main process sleeps, and then cancels what it last saw running.
        if not (self.was_cancelled and self.ending):
            return False
        before_its_end = self.events[: self.events.index(self.ending)]
        return not Attempt(self.message, before_its_end).was_cancelled

    @property
    def was_lost(self) -> bool:
        """Whether it was stopped with its worker, and no message is left to run it again."""
        stopped = self.was_cancelled and not self.had_ended_when_cancelled
        if stopped and not any(start.acks_late for start in self.of(ev.Started)):
            return True
        return any(end.was_running and not end.unacknowledged for end in self.of(ev.Orphaned))

    @property
    def cuts(self) -> dict[str, ev.Cut]:
        """The latest `Cut` for each kind of event that went past its limit."""
        return {cut.what: cut for cut in self.of(ev.Cut)}

    @property
    def retries_sent(self) -> list[ev.Published]:
        return [sent for sent in self.of(ev.Published) if self.is_retried_by(sent)]

    def is_retried_by(self, sent: ev.Published) -> bool:
        return sent.task_id == self.message.task_id and sent.retries > self.message.retries

    @property
    def stopped_exceptions(self) -> dict[ev.Raised, ev.Caught]:
        """Each exception that a handler caught and has not passed on, with that handler."""
        raised = {event.serial: event for event in self.of(ev.Raised)}
        handlers: dict[int | None, ev.Caught] = {}
        for event in self.events:
            if isinstance(event, ev.Caught):
                handlers[event.serial] = event
            elif isinstance(event, ev.Reraised | ev.Ended):
                handlers.pop(event.serial, None)
        # A full or lost sink may have missed where one was raised.
        return {raised[c.serial]: c for c in handlers.values() if c.serial in raised}

    @property
    def swallowed_retries(self) -> list[ev.Caught]:
        """The handlers that stopped a Retry on its way to the worker."""
        return [caught for raised, caught in self.stopped_exceptions.items() if raised.is_retry]

    @property
    def went_on_after_retry(self) -> bool:
        """Whether it sent a retry and carried on, after a swallowed Retry or `throw=False`."""
        return bool(self.retries_sent and self.ending and not self.ending.is_retry)

    @property
    def replacement(self) -> ev.Published | None:
        """The message by which `replace()` handed this task's id on."""
        task_id = self.message.task_id
        others = (sent for sent in self.of(ev.Published) if not self.is_retried_by(sent))
        heirs = (sent for sent in others if task_id == sent.task_id or task_id in sent.followers)
        return next((sent for sent in heirs if sent.within != ev.CRASH_TEST), None)

    @property
    def retry_sent_nothing(self) -> bool:
        """Whether a Retry reached the worker although no message had been sent."""
        sent = [e for e in self.of(ev.Published) if e.task_id == self.message.task_id]
        return bool(self.ending and self.ending.is_retry and not sent)
