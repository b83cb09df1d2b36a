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
        self.started: dict[str, ev.Ready] = {}
        self.cut_off: set[str] = set()  # by an outage of the broker, until they reconnect
        self.stalled: set[str] = set()  # those of them that have noticed
        self.is_known = False  # stays false for a worker that the lab did not start

    def add(self, event: ev.Event) -> None:
        if isinstance(event, ev.Ready):
            self.started[event.worker] = event
        if isinstance(event, ev.WorkerStarted):
            self.cut_off.clear()
        elif isinstance(event, ev.Consuming | ev.ShuttingDown | ev.WorkerEnded):
            self.cut_off.discard(event.worker)
        match event:
            case ev.ServerStopped(roles=roles) if "broker" in roles:
                self.cut_off, self.stalled = set(self.reading), set()
            case ev.Stalled(strand=ev.WORKER):
                self.stalled.add(event.worker)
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
