"""Read a scope's events from Redis."""

import contextlib
import threading
from collections.abc import Collection, Iterator
from typing import Any

from retrylab.errors import LabError
from retrylab.servers.failures import explaining_lost_redis
from retrylab.servers.namespace import Namespace
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates
from retrylab.trace.trace import Trace

TRIM_EVERY = 200  # entries of the stream


class TraceReader:
    """Keeps every event that it has read, so a trace outlives Redis."""

    def __init__(self, namespace: Namespace, scope: str) -> None:
        self.states = MessageStates()
        self.stream = namespace.key("scope", scope, "trace")
        self.last_id = self._last_pause = "0"
        self.lock = threading.RLock()
        self._redis = namespace.redis
        self._events: list[ev.Event] = []
        self._first = self._earlier_attempts = self._untrimmed = 0

    def poll(self, block_ms: int | None = None, in_batches: bool = False) -> bool:
        """Read the new events, and say whether there were any.

        With `in_batches`, block until a worker is done with a message, and not until any event.
        """
        with self.lock, explaining_lost_redis():
            streams = self._read_at_a_pause(block_ms) if in_batches else self._read(block_ms)
            for entry, fields in streams[0][1] if streams else ():
                clock = int(entry.partition("-")[0]) / 1000
                events = [ev.from_json(line, clock) for line in fields["events"].split("\n")]
                self.last_id = entry
                self._events += events
                self._untrimmed += 1
                for event in events:
                    self.states.add(event)
            if self._untrimmed > TRIM_EVERY:
                self._redis.xtrim(self.stream, minid=self.last_id, approximate=False)
                self._untrimmed = 0
            return bool(streams)

    def _read(self, block_ms: int | None) -> Any:
        return self._redis.xread({self.stream: self.last_id}, block=block_ms)

    def _read_at_a_pause(self, block_ms: int | None) -> Any:
        both = self._redis.pipeline(transaction=False)
        both.xread({f"{self.stream}:pauses": self._last_pause}, block=block_ms)
        pauses, streams = both.xread({self.stream: self.last_id}).execute()
        self._last_pause = pauses[0][1][-1][0] if pauses else self._last_pause
        return streams

    def catch_up(self) -> None:
        """Read the new events, if Redis is still there."""
        with contextlib.suppress(LabError):
            self.poll()

    def read(self, task_ids: Collection[str] | None = None) -> Trace:
        """Return the trace so far, of these tasks or of all."""
        self.catch_up()
        before = [self.states.started] if self._first else []
        whole = Trace([*before, *self._events[self._first :]])
        return whole if task_ids is None else whole.about(task_ids)

    def mark_synced(self) -> None:
        """Order what the caller does next after all that has been read."""
        self._events.append(ev.Synced())

    @property
    def attempts(self) -> int:
        return self.states.attempts - self._earlier_attempts

    @contextlib.contextmanager
    def from_now_on(self) -> Iterator[None]:
        """Leave the earlier events out of each trace, for the length of the block."""
        self.catch_up()
        self._first, self._earlier_attempts = len(self._events), self.states.attempts
        try:
            yield
        finally:
            self._first = self._earlier_attempts = 0
