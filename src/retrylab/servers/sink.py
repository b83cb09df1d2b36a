"""The lab's sink: a stream in its Redis for each scope."""

import contextlib
from collections.abc import Sequence
from json import dumps, loads

import redis

from retrylab.record.real_time import RealTime
from retrylab.record.recorder import current_recorder, recorder_or_none
from retrylab.servers.client import write_anyway
from retrylab.servers.namespace import Namespace
from retrylab.trace import events as ev


class StreamSink:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace

    def write(self, scope: str, events: Sequence[ev.Event]) -> None:
        # If Redis has gone, the caller finds that out for itself.
        with contextlib.suppress(redis.RedisError):
            self.write_or_raise(scope, events)

    def write_or_raise(self, scope: str, events: Sequence[ev.Event]) -> None:
        worker = self.namespace.worker
        stream = self.namespace.key("scope", scope, "trace")
        running = self.namespace.key("running", worker)
        now = RealTime.monotonic()
        # Redis's clock stamps them, so the notebook's and a container's clocks need not agree.
        lines = "\n".join(event.to_json(now, worker) for event in events)
        commands = [["XADD", stream, "*", "events", lines]]
        for event in events:
            if isinstance(event, ev.Started):  # for the runner, which stops an endless attempt
                commands.append(["HSET", running, event.strand, event.task])
            elif isinstance(event, ev.Finished | ev.PoolDone | ev.Stalled):
                commands.append(["HDEL", running, event.strand])
        if isinstance(events[-1], ev.Finished | ev.Scheduled):  # see `TraceReader.poll`
            commands.append(["XADD", f"{stream}:pauses", "MAXLEN", "1", "*", "", ""])
        write_anyway(self.namespace.redis, *commands)

    def share_hidden(self, values: list[str]) -> None:
        """Pass hidden arguments on to the lab's other processes, apart from the trace."""
        with contextlib.suppress(redis.RedisError):
            self.namespace.write("RPUSH", self.namespace.key("hidden"), dumps(values))

    def hidden_since(self, count: int) -> list[list[str]]:
        with contextlib.suppress(redis.RedisError):
            batches = self.namespace.redis.lrange(self.namespace.key("hidden"), count, -1)
            return list(map(loads, batches))
        return []


def namespace_or_none() -> Namespace | None:
    """Return the namespace of the notebook, experiment, test or worker that is running."""
    recorder = recorder_or_none()
    return recorder.sink.namespace if recorder and isinstance(recorder.sink, StreamSink) else None


def current_namespace() -> Namespace:
    sink = current_recorder().sink
    assert isinstance(sink, StreamSink)
    return sink.namespace


def scope_key(*names: str) -> str:
    """Return a key of the lab's own, which only the current scope uses."""
    return current_namespace().key("scope", current_recorder().scope, *names)
