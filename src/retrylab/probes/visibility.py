"""Record each message that a scan puts back on the queue, once its visibility timeout is past."""

from contextvars import ContextVar
from typing import Any

from kombu.transport.redis import Channel, QoS

from retrylab.probes.around import Function, around
from retrylab.probes.recorder import HEADER, Recorder, current_recorder, lab_is_in_use
from retrylab.trace import events as ev

_restored_by_scan: ContextVar[set[str] | None] = ContextVar("restored_by_scan", default=None)


def install() -> None:
    around(QoS, "restore_visible", _scan)
    around(Channel, "_do_restore_message", _restore)


def _scan(original: Function, *args: Any, **kwargs: Any) -> Any:
    token = _restored_by_scan.set(set())
    try:
        return original(*args, **kwargs)
    finally:
        _restored_by_scan.reset(token)


def _restore(original: Function, channel: Any, payload: Any, *args: Any, **kwargs: Any) -> Any:
    restored = _restored_by_scan.get()
    stamp = (payload.get("headers") or {}).get(HEADER)
    # kombu calls this inside a transaction, which it may have to try again.
    if lab_is_in_use() and stamp and restored is not None and stamp["message"] not in restored:
        restored.add(stamp["message"])
        Recorder(current_recorder().lease, stamp["scope"]).record(ev.Restored(stamp["message"]))
    return original(channel, payload, *args, **kwargs)
