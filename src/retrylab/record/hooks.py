"""Name the signal receivers and error callbacks that run beside a task."""

import functools
from contextvars import ContextVar
from typing import Any

from retrylab.record.attempts import run_as
from retrylab.record.patching import Function, wrapped
from retrylab.record.recorder import recorder_or_none
from retrylab.record.uninterrupted import uninterrupted
from retrylab.trace import events as ev

_calling_errbacks = ContextVar("calling_errbacks", default=False)


class _NamedReceiver:
    """Wraps a signal receiver for one `send`, and has the same repr for Celery's log."""

    def __init__(self, receiver: Function, signal: str) -> None:
        name = f"{getattr(receiver, '__name__', type(receiver).__name__)} ({signal})"
        self._receiver = receiver
        self._call = wrapped(receiver, lambda original, **named: run_as(name, original, **named))

    @property
    def __call__(self) -> Function:
        return self._call  # a method would leave its frame in the traceback that Celery logs

    def __eq__(self, other: object) -> bool:
        return self._receiver == other

    def __repr__(self) -> str:
        return repr(self._receiver)


def name_receivers(original: Function, signal: Any, sender: Any) -> list[Any]:
    """Wrap a signal's receivers, so that their events are recorded under their names.

    Ours go first, so that an attempt has begun by the time another receiver acts.
    """
    receivers = original(signal, sender)
    ours = [r for r in receivers if str(getattr(r, "__module__", "")).startswith("retrylab.")]
    theirs = [_NamedReceiver(r, signal.name) for r in receivers if r not in ours]
    return [*(functools.partial(_run_ours, receiver) for receiver in ours), *theirs]


def _run_ours(receiver: Function, /, **named: Any) -> Any:
    with uninterrupted(until_later=True):  # Celery swallows whatever a receiver raises
        return receiver(**named)


def call_errbacks(original: Function, *args: Any, **kwargs: Any) -> Any:
    token = _calling_errbacks.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _calling_errbacks.reset(token)


def call_signature(original: Function, signature: Any, *args: Any, **kwargs: Any) -> Any:
    """Record an error callback that Celery calls as a function, with no message."""
    recorder = recorder_or_none()
    if not (recorder and _calling_errbacks.get()):
        return original(signature, *args, **kwargs)
    recorder.record(ev.CalledBack(signature.task))
    token = _calling_errbacks.set(False)
    try:
        return run_as(signature.task.rpartition(".")[2], original, signature, *args, **kwargs)
    finally:
        _calling_errbacks.reset(token)
