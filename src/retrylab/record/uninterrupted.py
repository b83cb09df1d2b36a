"""Pause tracing and the soft time limit while the recorder does I/O inside a task.

The limit is an exception from a signal handler. Raised in our code, it could be swallowed by a
handler that a plain worker would not have run. Blocking the signal is not enough, since another
thread would then take it, and Python would still run the handler here.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any

# The trace functions that may be switched off for a while. `tracing` adds its own.
PAUSABLE: list[Any] = []


class _Deferral(threading.local):
    depth = 0
    handler: Callable[[], object] | None = None  # of a signal that came meanwhile


_deferral = _Deferral()


def runs_greenlets() -> bool:
    """Whether gevent has patched this process. Sentry imports it without doing so."""
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.saved)


class untraced:
    """Switch our trace function off, which makes calls into Celery several times faster."""

    def __enter__(self) -> None:
        tracer = sys.gettrace()
        # Greenlets share one trace function. Setting it while some are suspended crashes 3.15.
        self._tracer = tracer if tracer in PAUSABLE and not runs_greenlets() else None
        if self._tracer:
            sys.settrace(None)

    def __exit__(self, *_: object) -> None:
        if self._tracer:
            sys.settrace(self._tracer)


class uninterrupted(untraced):
    """Also defer a soft time limit: to the block's end, or with `until_later` to the next one's."""

    def __init__(self, until_later: bool = False) -> None:
        self._until_later = until_later

    def __enter__(self) -> None:
        super().__enter__()
        _deferral.depth += 1  # last, because a signal is handled only at a call or a loop

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        _deferral.depth -= 1
        if not self._until_later:
            raise_deferred_limit()


def defer_soft_limit(original: Callable[..., object], *args: Any) -> None:
    """Handle the signal now, or keep it until the recorder is done."""
    _deferral.handler = lambda: original(*args)
    raise_deferred_limit()


def raise_deferred_limit() -> None:
    if not _deferral.depth and (handler := _deferral.handler):
        _deferral.handler = None
        handler()


def forget_deferred_limit() -> None:
    """Drop a limit that came as its task ended, or it would be raised in the next."""
    _deferral.handler = None
