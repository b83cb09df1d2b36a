"""Record what the worker's main process does with a message: receive, limit, requeue, finish."""

import contextlib
import functools
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from billiard.exceptions import WorkerLostError
from billiard.pool import TimeoutHandler
from celery.concurrency.asynpool import AsynPool
from celery.worker.consumer import Consumer
from celery.worker.request import Request

from retrylab.probes.around import Function, around
from retrylab.probes.recorder import HEADER, Recorder, delivery_recorder, recording
from retrylab.trace import events as ev

# Celery checks its pool every 5 s, which is how long a dead process can go unnoticed.
POOL_CHECK_SECONDS = 0.05

_finishing: ContextVar[list[Recorder] | None] = ContextVar("finishing", default=None)


def install() -> None:
    around(Consumer, "create_task_handler", _create_task_handler)
    around(Consumer, "on_unknown_task", functools.partial(_refuse, "no task has that name"))
    around(Consumer, "on_invalid_task", functools.partial(_refuse, "the message is not valid"))
    around(Request, "__init__", _observe_request)
    around(TimeoutHandler, "on_hard_timeout", _kill_for_hard_limit)
    AsynPool.timers = property(lambda pool: {pool.maintain_pool: POOL_CHECK_SECONDS})


@contextlib.contextmanager
def _finish_afterwards(*recorders: Recorder) -> Iterator[None]:
    """Celery's callbacks nest. A delivery is finished when the outermost one has returned."""
    if (outer := _finishing.get()) is not None:
        outer += recorders
        yield
        return
    finished = list(recorders)
    token = _finishing.set(finished)
    try:
        yield
    finally:
        _finishing.reset(token)
        for recorder in dict.fromkeys(finished):
            recorder.lease.redis.hdel(recorder.lease.key("running"), recorder.strand)
            recorder.record(ev.Finished())


def _create_task_handler(original: Function, *args: Any, **kwargs: Any) -> Function:
    handle = original(*args, **kwargs)

    def receive(message: Any) -> Any:
        if not (stamp := (message.headers or {}).get(HEADER)):
            return handle(message)
        # A message can be delivered more than once, and each delivery is a strand of its own.
        message.headers[HEADER] = stamp = {**stamp, "delivery": uuid.uuid4().hex}
        with recording(delivery_recorder(stamp)) as recorder:
            recorder.record(ev.Received(stamp["message"]))
            handled = handle(message)
            if message.headers.get("eta"):
                recorder.record(ev.Scheduled())
            return handled

    return receive


def _refuse(why: str, original: Function, consumer: Any, body: Any, message: Any, exc: Any) -> Any:
    if not (stamp := (message.headers or {}).get(HEADER)):
        return original(consumer, body, message, exc)
    recorder = delivery_recorder(stamp)
    with _finish_afterwards(recorder):
        recorder.record(ev.Intervened("refused", f"discards the message: {why}"))
        return original(consumer, body, message, exc)


def _kill_for_hard_limit(original: Function, *args: Any) -> Any:
    with _finish_afterwards():  # the task can still run its `finally` until the kill is done
        return original(*args)


def _observe_request(original: Function, request: Any, *args: Any, **kwargs: Any) -> None:
    original(request, *args, **kwargs)
    if stamp := request.request_dict.get(HEADER):
        recorder = delivery_recorder(stamp)
        for name in ("on_success", "on_failure", "on_timeout", "revoked", "_announce_revoked"):
            around(request, name, functools.partial(_callback, recorder, name))
        around(request, "reject", functools.partial(_reject, recorder, request))


def _callback(recorder: Recorder, name: str, original: Function, *args: Any, **kwargs: Any) -> Any:
    finishes = True
    match name, args:
        case "revoked", _:  # only a question, though it may log
            finishes = False
        case "_announce_revoked", (reason, *_):
            recorder.record(ev.Intervened("revoked", f"gives the task up: {reason}"))
        case "on_timeout", _:
            soft, seconds = args or (kwargs["soft"], kwargs["timeout"])
            finishes = not soft
            kind: Any = "soft limit" if soft else "hard limit"
            recorder.record(ev.Intervened(kind, f"the {kind} of {seconds:g} s is reached"))
        case "on_failure", (failure, *_) if issubclass(failure.type, WorkerLostError):
            recorder.record(ev.Intervened("lost", "the process that ran the task is lost"))
    with recording(recorder), _finish_afterwards(*[recorder] * finishes):
        return original(*args, **kwargs)


def _reject(recorder: Recorder, request: Any, original: Function, requeue: bool = False) -> Any:
    if requeue and not request.acknowledged:
        recorder.record(ev.Intervened("requeued", "puts the same message back"))
    return original(requeue=requeue)
