"""In the worker's main process: queue a second copy of a message whose attempt is paused."""

import time
import uuid
from dataclasses import replace
from typing import Any

from celery.worker import state
from kombu.serialization import dumps, registry

from retrylab.record.patching import Function
from retrylab.record.recorder import HEADER, current_recorder, recording, stamp_in
from retrylab.record.sending import published
from retrylab.trace import events as ev

_COPY = "copy"


def queue_copy(consumer: Any, delivery: str, as_rival: bool) -> None:
    """A duplicate is the same message. A rival is a new task, with the same arguments."""
    for request in list(state.reserved_requests):
        if (stamp := stamp_in(request.request_dict)) and stamp["delivery"] == delivery:
            break
    else:
        return  # a time limit has ended it
    message, recorder = request.message, current_recorder().for_delivery(stamp)
    copied = {name: value for name, value in stamp.items() if name != "delivery"} | {_COPY: "yes"}
    # The worker has already waited for it, and has unpacked its body.
    headers = {**message.headers, HEADER: copied, "eta": None, "compression": None}
    task_id, body, encoding = request.id, message.body, message.content_encoding
    if as_rival:
        task_id, copied["message"] = str(uuid.uuid4()), uuid.uuid4().hex
        headers |= {"id": task_id, "root_id": task_id, "retries": 0, "group": None}
        args, kwargs, workflow = message.decode()
        call = (
            args,
            kwargs,
            dict.fromkeys(workflow),
        )  # it is in no chain or chord
        _, encoding, body = dumps(call, registry.type_to_name[message.content_type])
        sent = published(headers, call, consumer.app, time.time())
        with recording(recorder, within=ev.CRASH_TEST):
            recorder.note(replace(sent, arguments=stamp.get("arguments", sent.arguments), queue=""))
    else:
        recorder.note(ev.Copied(stamp["message"]))
    recorder.record(ev.Paused(ev.CRASH_TEST))
    with consumer.app.producer_or_acquire() as producer:
        producer.publish(
            body,
            content_type=message.content_type,
            content_encoding=encoding,
            headers=headers,
            exchange=message.delivery_info["exchange"],
            routing_key=message.delivery_info["routing_key"],
            priority=message.properties.get("priority") or 0,
            correlation_id=task_id,
            reply_to=request.reply_to,
        )


def let_copy_past(original: Function, consumer: Any, request: Any, *args: Any) -> Any:
    """In production a copy may go to another worker, which this rate limit would not hold back."""
    if _COPY in (stamp_in(request.request_dict) or ()):
        return consumer._limit_move_to_pool(request)
    return original(consumer, request, *args)
