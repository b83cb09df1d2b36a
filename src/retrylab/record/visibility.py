"""Record each unacknowledged message that Redis's transport puts back, or leaves behind."""

from contextvars import ContextVar
from typing import Any

from retrylab.record.patching import Function
from retrylab.record.recorder import Recorder, recorder_or_none, stamp_in
from retrylab.trace import events as ev

# Whether they are overdue, and those restored so far.
_restoring: ContextVar[tuple[bool, set[str]] | None] = ContextVar("restoring", default=None)


def restoring(overdue: bool) -> Function:
    """Return a wrapper that notes why the messages restored inside it are put back."""

    def restore_all(original: Function, *args: Any, **kwargs: Any) -> Any:
        token = _restoring.set((overdue, set()))
        try:
            return original(*args, **kwargs)
        finally:
            _restoring.reset(token)

    return restore_all


def restore(original: Function, channel: Any, payload: Any, *args: Any, **kwargs: Any) -> Any:
    stamp, restorer = stamp_in(payload), recorder_or_none()
    if restorer and stamp and (batch := _restoring.get()):
        overdue, restored = batch
        # kombu calls this inside a transaction, which it may have to try again.
        if stamp["message"] not in restored:
            restored.add(stamp["message"])
            recorder = Recorder(restorer.sink, stamp["scope"], restorer.strand)
            timeout = channel.visibility_timeout if overdue else 0
            recorder.record(ev.Restored(stamp["message"], overdue, timeout=timeout))
    return original(channel, payload, *args, **kwargs)


def answer(original: Function, qos: Any, delivery_tag: str, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(qos, delivery_tag, *args, **kwargs)
    except Exception:
        stamp = stamp_in(getattr(qos._delivered.get(delivery_tag), "headers", None))
        if stamp and "delivery" in stamp and (recorder := recorder_or_none()):
            requeue = bool(args[0] if args else kwargs.get("requeue"))
            failed = ev.AckFailed(original.__name__ == "reject", requeue)
            recorder.for_delivery(stamp).record(failed)
        raise
