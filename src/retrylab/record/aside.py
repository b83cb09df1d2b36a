"""Keep the recorder's own I/O out of the way of the task that it interrupts."""

import signal
import sys
from collections.abc import Iterator
from typing import Any

from retrylab.record.patching import bracket

# The trace functions that may be switched off for a while. `tracing` adds its own.
PAUSABLE: list[Any] = []


@bracket
def untraced() -> Iterator[None]:
    """For long calls into Celery and the sink, which tracing would make several times slower."""
    tracer = sys.gettrace()
    # Greenlets share one trace function. Setting it while some are suspended crashes 3.15.
    if tracer not in PAUSABLE or "gevent.monkey" in sys.modules:
        yield
        return
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)


@bracket
def aside() -> Iterator[None]:
    """Also holds back a soft time limit, which the libraries that we call might swallow."""
    if "gevent.monkey" in sys.modules:  # which has no soft limit, and would switch in here
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        with untraced():
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
