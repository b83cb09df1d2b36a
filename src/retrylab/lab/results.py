"""What the result backend says at the end of a story."""

from typing import Any

from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend

from retrylab.record.writing import read_entry
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

RPC_NOTE = "as sent to the caller: rpc:// keeps no results"


def with_backend(trace: Trace, backend: Any) -> Trace:
    """Add what the result backend says now, read past any handle's cache."""
    if isinstance(backend, DisabledBackend):
        return trace.with_backend(dict.fromkeys(trace.tasks, Stored(note="none is configured")))
    task_ids = [*trace.tasks, *trace.unsent]
    if isinstance(backend, RPCBackend):
        return trace.with_backend(_replies(trace, task_ids))
    return trace.with_backend({each: read_entry(backend, each).stored for each in task_ids})


def _replies(trace: Trace, task_ids: list[str]) -> dict[str, Stored]:
    """Asking would use a reply up. A handle keeps the final one that it reads first."""
    replies = dict.fromkeys(task_ids, Stored("PENDING"))
    for write in trace.of(ev.Wrote):
        last = replies.get(write.task_id)
        if last and write.stored and last.state not in ev.READY_STATES:
            replies[write.task_id] = Stored(write.state, write.value, RPC_NOTE)
    # Polling skips to the latest of those that have arrived, where get() takes them in turn.
    for read in reversed(trace.of(ev.Read)):
        if read.task_id in replies and read.state in ev.READY_STATES:
            replies[read.task_id] = Stored(read.state, read.value, RPC_NOTE)
    return replies
