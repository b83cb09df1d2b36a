"""What the result backend says at the end of a story."""

from collections.abc import Mapping
from typing import Any

from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend

from retrylab.record.writing import read_entry
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

RPC_NOTE = "as sent to the caller: rpc:// keeps no results"


def with_backend(trace: Trace, backend: Any, handles: Mapping[str, Any] | None = None) -> Trace:
    """Add what the backend says now, past any cache. A task with a handle has that handle's."""
    replies = _replies(trace, [*trace.tasks, *trace.unsent])
    found = {}
    for task_id, reply in replies.items():
        its_own = getattr((handles or {}).get(task_id), "backend", backend)
        if isinstance(its_own, DisabledBackend):
            found[task_id] = Stored(note="none is configured")
        elif isinstance(its_own, RPCBackend):
            found[task_id] = reply
        else:
            found[task_id] = read_entry(its_own, task_id).stored
    return trace.with_backend(found)


def _replies(trace: Trace, task_ids: list[str]) -> dict[str, Stored]:
    """Work out what rpc:// has told the caller, since asking would use a reply up."""
    replies = dict.fromkeys(task_ids, Stored("PENDING"))
    for write in trace.of(ev.Wrote):
        last = replies.get(write.task_id)
        if last and write.stored and last.state not in ev.READY_STATES:
            replies[write.task_id] = Stored(write.state, write.value, RPC_NOTE)
    for task_id in trace.endangered_replies & replies.keys():
        replies[task_id] = Stored(note="unknown (rpc:// keeps no results, and there was an outage)")
    # Polling skips to the latest of those that have arrived, where get() takes them in turn.
    for read in reversed(trace.of(ev.Read)):
        if read.task_id in replies and read.state in ev.READY_STATES:
            replies[read.task_id] = Stored(read.state, read.value, RPC_NOTE)
    return replies
