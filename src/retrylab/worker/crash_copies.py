"""In the worker's main process: send a second copy, or a rival, of an attempt that is paused."""

from typing import Any

from celery.worker import state
from kombu.serialization import registry

from retrylab.record.describe import describe
from retrylab.record.hidden_arguments import reprs_in
from retrylab.record.patching import Function
from retrylab.record.recorder import HEADER, Recorder, current_recorder, recording, stamp_in
from retrylab.trace import events as ev
from retrylab.trace.crash import PLAN


def queue_copy(delivery: str, as_rival: bool) -> None:
    for request in list(state.reserved_requests):  # it is not there if a time limit has ended it
        if (stamp := stamp_in(request.request_dict)) and stamp["delivery"] == delivery:
            recorder = current_recorder().for_delivery(stamp)
            (_send_rival if as_rival else _send_duplicate)(request, recorder)
            recorder.record(ev.Paused(ev.CRASH_TEST))


def _send_duplicate(request: Any, recorder: Recorder) -> None:
    message = request.message
    stamp = {name: value for name, value in recorder.stamp.items() if name != "delivery"}
    recorder.record(ev.Copied(stamp["message"]))
    with request.app.producer_or_acquire() as producer:
        producer.publish(
            message.body,
            content_type=message.content_type,
            content_encoding=message.content_encoding,
            # The worker has already waited for it, and has unpacked its body.
            headers={**message.headers, HEADER: stamp, "eta": None, "compression": None},
            exchange=message.delivery_info["exchange"],
            routing_key=message.delivery_info["routing_key"],
            priority=message.properties.get("priority") or 0,
            correlation_id=request.id,
            reply_to=request.reply_to,
        )


def _send_rival(request: Any, recorder: Recorder) -> None:
    """Send a new task with the same arguments, through any guard in its own `apply_async`."""
    exchange, key = (request.message.delivery_info[name] for name in ("exchange", "routing_key"))
    options = {"exchange": exchange, "routing_key": key} if exchange else {"queue": key}
    options["serializer"] = registry.type_to_name[request.content_type]
    options |= reprs_in(recorder.stamp)
    try:
        with recording(recorder, within=ev.CRASH_TEST):
            request.task.apply_async(request.args, request.kwargs, **options)
    except Exception as error:
        recorder.record(ev.Disturbed("resumes", f"cannot send a rival: {describe(error)}"))


def ignore_rate_limit(original: Function, consumer: Any, request: Any, *args: Any) -> Any:
    """Let a crash test's message past the rate limit, as another worker would take it."""
    if PLAN in (stamp_in(request.request_dict) or ()):
        return consumer._limit_move_to_pool(request)
    return original(consumer, request, *args)
