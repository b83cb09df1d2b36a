"""Shorten the sleeps between a client's tries at a server, while an outage keeps it down."""

import sys
from contextvars import ContextVar
from typing import Any

from retrylab import limits
from retrylab.errors import LabError
from retrylab.record.patching import Function, Patch, is_wrapper_frame
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import current_recorder
from retrylab.record.writing import put_off_write, resume_write
from retrylab.servers.sink import namespace_or_none
from retrylab.trace import events as ev

OUTAGE = "outage"  # the key that holds the id of the outage, while there is one
POLL_SECONDS = 0.02

# kombu sleeps a second at a time, so the end of an outage has to cancel the other seconds too.
_woken: ContextVar[tuple[int, int] | None] = ContextVar("woken", default=None)


def _sleep(original: Function, /, *args: Any) -> Any:
    if not (namespace := namespace_or_none()) or namespace.closed:
        return original(*args)
    loop: Any = sys._getframe()
    while is_wrapper_frame(loop):
        loop = loop.f_back
    retries = loop.f_locals.get("retries", loop.f_locals.get("failures", 0))
    key, this_sleep = namespace.key(OUTAGE), (id(loop), retries)
    if not (outage := namespace.redis.get(key)):
        return None if _woken.get() == this_sleep else original(*args)
    _woken.set(this_sleep)
    if retries < limits.RETRIES_IN_AN_OUTAGE:
        return None
    recorder = current_recorder()
    put_off_write(sys.exception())
    recorder.record_if_changed(OUTAGE, ev.Stalled(outage))
    if recorder.strand == ev.CALLER:
        raise LabError(
            "This call would go on trying the server until the outage ends, and the outage cannot"
            " end until it returns: make it after the `with outage(…):` block."
        )
    deadline = RealTime.monotonic() + args[-1]
    while namespace.redis.exists(key):
        if RealTime.monotonic() > deadline:
            return None
        RealTime.sleep(POLL_SECONDS)
    return resume_write()


_WHY = "An outage should not take as long as its clients' patience"
PATCHES = [
    Patch("kombu.utils.functional:sleep", _sleep, _WHY),
    Patch("celery.backends.base:Backend._sleep", _sleep, _WHY),
    Patch("redis.retry:sleep", _sleep, _WHY),
]
