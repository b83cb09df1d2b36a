"""Record each message that a scan puts back on the queue, once its visibility timeout is past."""

from contextvars import ContextVar
from typing import Any

from retrylab.record.patching import Function
from retrylab.record.recorder import Recorder, recorder_or_none, stamp_in
from retrylab.trace import events as ev

_restored_by_scan: ContextVar[set[str] | None] = ContextVar("restored_by_scan", default=None)


def scan(original: Function, *args: Any, **kwargs: Any) -> Any:
    token = _restored_by_scan.set(set())
    try:
        return original(*args, **kwargs)
    finally:
        _restored_by_scan.reset(token)


def restore(original: Function, channel: Any, payload: Any, *args: Any, **kwargs: Any) -> Any:
    restored, stamp, scanner = _restored_by_scan.get(), stamp_in(payload), recorder_or_none()
    # kombu calls this inside a transaction, which it may have to try again.
    if scanner and stamp and restored is not None and stamp["message"] not in restored:
        restored.add(stamp["message"])
        Recorder(scanner.sink, stamp["scope"], scanner.strand).record(ev.Restored(stamp["message"]))
    return original(channel, payload, *args, **kwargs)
