"""Which workers are reading from the broker, and which are shutting down."""

from collections import Counter
from typing import Literal

from retrylab.trace import events as ev

Shutdown = Literal["timed out", "signalled", "warm", "soft", "cold"]


class WorkerStates:
    def __init__(self) -> None:
        self.reading: dict[str, ev.Consuming] = {}
        self.leaving: dict[str, Shutdown] = {}  # the latest stage of each worker's shutdown
        self.shutdown_steps: Counter[str] = Counter()
        self.is_known = False  # stays false for a worker that the lab did not start

    def add(self, event: ev.Event) -> None:
        match event:
            case ev.WorkerStarted():
                self.reading, self.leaving, self.is_known = {event.worker: event}, {}, True
            case ev.Consuming() if self.leaving.get(event.worker, "timed out") == "timed out":
                self.leaving.pop(event.worker, None)
                self.reading[event.worker], self.is_known = event, True
            case ev.Restored(consumer_timeout=True):  # it exits, unless it reconnects
                self._leave(event.worker, "timed out")
            case ev.Signalled(to=worker):
                self._leave(worker, "signalled")
            case ev.ShuttingDown(how=how):
                self._leave(event.worker, how)
                self.shutdown_steps[event.worker] += 1
            case ev.WorkerEnded():
                self.reading.pop(event.worker, None)
                self.leaving.pop(event.worker, None)

    def _leave(self, worker: str, how: Shutdown) -> None:
        if self.reading.pop(worker, None) or worker in self.leaving:
            self.leaving[worker] = how

    @property
    def alive(self) -> list[str]:
        return [*self.reading, *self.leaving]

    def on(self, broker: str) -> list[ev.Consuming]:
        """Return the workers that read this broker. An empty name, on either side, matches any."""
        return [w for w in self.reading.values() if not (broker and w.broker) or w.broker == broker]
