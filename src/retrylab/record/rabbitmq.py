"""Record the unacknowledged messages that RabbitMQ takes back as their channel closes."""

import re
from typing import Any

from retrylab.record.patching import Function
from retrylab.record.recorder import Recorder, recorder_or_none, stamp_in
from retrylab.trace import events as ev

PRECONDITION_FAILED = 406


def is_from_rabbitmq(message: Any) -> bool:
    return hasattr(message.channel, "_on_close")


def track_unacknowledged(message: Any) -> None:
    vars(message.channel).setdefault("retrylab_unacked", {})[message.delivery_tag] = message


def ack_or_reject(
    original: Function, channel: Any, delivery_tag: int, *args: Any, **kwargs: Any
) -> Any:
    sent = original(channel, delivery_tag, *args, **kwargs)
    vars(channel).get("retrylab_unacked", {}).pop(delivery_tag, None)
    return sent


def close(original: Function, channel: Any, *args: Any, **kwargs: Any) -> Any:
    _record_requeued(channel, reason="")
    return original(channel, *args, **kwargs)


def closed_by_broker(original: Function, channel: Any, code: int, text: str, *args: Any) -> Any:
    _record_requeued(channel, reason=text if code == PRECONDITION_FAILED else "")
    return original(channel, code, text, *args)


def _record_requeued(channel: Any, reason: str) -> None:
    used = re.search(r"Timeout value used: (\d+) ms", reason)
    timeout = int(used[1]) / 1000 if used else 0
    messages = vars(channel).pop("retrylab_unacked", {}).values()
    if not (worker := recorder_or_none()):
        return
    for stamp in filter(None, (stamp_in(message.headers) for message in messages)):
        restored = ev.Restored(stamp["message"], False, "timed out" in reason, timeout)
        Recorder(worker.sink, stamp["scope"], ev.WORKER).record(restored)
