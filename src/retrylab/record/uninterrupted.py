"""Pause tracing and the soft time limit while the recorder does I/O inside a task."""

import signal
import sys
from collections.abc import Iterator
from typing import Any

from retrylab.record.patching import passive_context

# The trace functions that may be switched off for a while. `tracing` adds its own.
PAUSABLE: list[Any] = []


@passive_context
def untraced() -> Iterator[None]:
    """Switch our trace function off, which makes calls into Celery several times faster."""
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


@passive_context
def uninterrupted() -> Iterator[None]:
    """Switch tracing off, and defer a soft time limit, which a library might swallow."""
    if "gevent.monkey" in sys.modules:  # which has no soft limit, and would switch in here
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        with untraced():
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
