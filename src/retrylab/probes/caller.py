"""Record each message sent and each `get()`, in the notebook and in the worker alike."""

import functools
import inspect
import time
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from celery import Celery
from celery.exceptions import TimeoutError as GetTimeout
from celery.result import AsyncResult, ResultSet

from retrylab.errors import LabError
from retrylab.probes import addresses, visibility
from retrylab.probes.around import Function, around
from retrylab.probes.describe import describe, describe_arguments
from retrylab.probes.recorder import HEADER, current_recorder, lab_is_in_use
from retrylab.trace import events as ev

# Each is called with the app and the task's name, and may refuse the message by raising.
before_sending: list[Callable[[Any, str], None]] = []

_inside_get = ContextVar("inside_get", default=False)
_signature = functools.cache(inspect.signature)


@functools.cache
def install() -> None:
    addresses.install()
    visibility.install()
    around(Celery, "send_task", _send_task)
    around(AsyncResult, "get", _get)
    around(ResultSet, "get", _get)


def _send_task(original: Function, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if not lab_is_in_use():
        return original(*args, **kwargs)
    call = _signature(original).bind(*args, **kwargs).arguments
    app, name = call["self"], call["name"]
    for check in before_sending:
        check(app, name)

    recorder = current_recorder()
    message = uuid.uuid4().hex
    stamp = {"scope": recorder.scope, "message": message}
    kwargs["headers"] = {**(kwargs.get("headers") or {}), HEADER: stamp}
    delay = call.get("countdown") or _seconds_until(call.get("eta"))
    began = time.monotonic()
    result = original(*args, **kwargs)

    route = app.amqp.router.route(
        dict(call.get("options", {})), name, call.get("args"), call.get("kwargs")
    )
    queue = route["queue"].name if "queue" in route else route.get("routing_key", "")
    arguments = describe_arguments(call.get("args"), call.get("kwargs"))
    retries = call.get("retries") or 0
    at = began - time.monotonic()  # a countdown runs from the start of the call
    later = _followers(call)
    recorder.record(
        ev.Published(message, result.id, name, arguments, retries, delay, queue, later, at=at)
    )
    return result


def _followers(call: dict[str, Any]) -> dict[str, str]:
    """A message carries the rest of its chain, last task first, and its chord's body."""
    signatures = [*reversed(call.get("chain") or ()), call.get("chord")]
    return {
        signature["options"]["task_id"]: signature["task"]
        for signature in signatures
        if isinstance(signature, dict)
        and not signature.get("subtask_type")
        and "task_id" in signature.get("options", ())
    }


def _seconds_until(eta: datetime | str | None) -> float:
    if eta is None:
        return 0
    when = datetime.fromisoformat(eta) if isinstance(eta, str) else eta
    return max(0, round((when - datetime.now(when.tzinfo)).total_seconds(), 1))


def _get(original: Function, result: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if _inside_get.get() or not lab_is_in_use():  # a group's get() calls its members'
        return original(result, *args, **kwargs)
    recorder = current_recorder()
    members = result.results if isinstance(result, ResultSet) else [result]
    task_ids = [member.id for member in members]

    def state_read() -> str:
        states = [(getattr(member, "_cache", None) or {}).get("status", "") for member in members]
        return "FAILURE" if "FAILURE" in states else str(next(iter(states), ""))

    if recorder.strand != ev.CALLER:
        recorder.record(ev.Waiting(task_ids))
    token = _inside_get.set(True)
    try:
        value = original(result, *args, **kwargs)
    except LabError:
        raise
    except Exception as error:
        state = state_read()
        if not state:
            recorder.raise_if_lab_is_down()
        how: Any = "timed out" if isinstance(error, GetTimeout) and not state else "raised"
        recorder.record(ev.Got(task_ids, how, describe(error), state))
        raise
    finally:
        _inside_get.reset(token)
    recorder.record(ev.Got(task_ids, "returned", describe(value), state_read()))
    return value
