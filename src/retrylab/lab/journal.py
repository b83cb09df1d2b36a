"""The caller's end of the record: take events out of Redis, and wait for them."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import redis
from celery.backends.base import DisabledBackend

from retrylab import limits
from retrylab.errors import LabError
from retrylab.lab.bench import Bench
from retrylab.lab.connection import explaining_lost_redis
from retrylab.probes.describe import describe_stored
from retrylab.probes.recorder import Recorder
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

# Long enough for the lab to stop an attempt that never ends, and say so.
SETTLE_SECONDS = limits.ATTEMPT_SECONDS + 10


class Journal(Recorder):
    """A recorder for the caller, which can also read what every strand of its scope recorded."""

    def __init__(self, bench: Bench, scope: str = "") -> None:
        super().__init__(bench.lease, scope)
        self.bench = bench
        self.awaited_delay: float = limits.LONGEST_AWAITED_DELAY
        self._events: list[ev.Event] = []
        self._last_id = "0"
        self._reading = threading.Lock()

    def record(self, event: ev.Event) -> None:
        with explaining_lost_redis():
            super().record(event)

    def raise_if_lab_is_down(self) -> None:
        if problem := self.bench.problem():
            raise LabError(problem) from None

    def read(self, task_ids: Sequence[str] | None = None) -> Trace:
        """The trace so far. What was read once outlives Redis."""
        with contextlib.suppress(LabError):
            self._take(block_ms=None)
        whole = Trace(list(self._events), awaited_delay=self.awaited_delay)
        return whole if task_ids is None else whole.about(task_ids)

    def wait(
        self,
        until: Callable[[Trace], bool] = lambda trace: trace.settled,
        task_ids: Sequence[str] | None = None,
        seconds: float = SETTLE_SECONDS,
    ) -> Trace:
        """Wait for a condition. If it never comes, the trace's `problem` says why."""
        deadline = time.monotonic() + seconds
        trace = self.read(task_ids)
        while not until(trace):
            try:
                if not self._take(block_ms=min(200, int(seconds * 1000)) or None) and (
                    problem := self.bench.problem()
                ):
                    raise LabError(problem)
            except LabError as error:
                return replace(self.read(task_ids), problem=str(error))
            trace = self.read(task_ids)
            if time.monotonic() > deadline and not until(trace):
                late = f"This had not settled after {seconds:g} s. Here is the story so far."
                return replace(trace, problem=late if seconds else None)
        self._events.append(ev.Synced())
        return trace

    def _take(self, block_ms: int | None) -> bool:
        with self._reading, explaining_lost_redis():
            streams = self.lease.redis.xread({self.stream: self._last_id}, block=block_ms)
            for _, entries in streams:
                taken = [
                    ev.from_json(fields["event"], int(entry.partition("-")[0]) / 1000)
                    for entry, fields in entries
                ]
                self._events, self._last_id = self._events + taken, entries[-1][0]
                self.lease.redis.xtrim(self.stream, minid=self._last_id, approximate=False)
            return bool(streams)


def with_backend(trace: Trace, app: Any) -> Trace:
    """Add what the result backend says now, read past any handle's cache."""
    backend = app.backend
    if isinstance(backend, DisabledBackend):
        return replace(trace, backend=dict.fromkeys(trace.tasks, Stored("none is configured")))
    task_ids = [*trace.tasks, *trace.unsent]
    try:
        metas = {task_id: backend.get_task_meta(task_id, cache=False) for task_id in task_ids}
    except redis.RedisError:
        return replace(trace, backend=dict.fromkeys(trace.tasks, Stored("cannot be reached")))
    stored = {
        task_id: Stored(meta["status"], describe_stored(meta["status"], meta.get("result")))
        for task_id, meta in metas.items()
    }
    return replace(trace, backend=stored)
