"""Record what the worker's main process does with a message, from receipt to acknowledgement."""

import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from billiard.exceptions import WorkerLostError
from celery.concurrency.base import BasePool

from retrylab.record import rabbitmq
from retrylab.record.describe import describe, describe_arguments
from retrylab.record.hidden_arguments import custom_reprs, hide_in_signatures
from retrylab.record.patching import Function, around, passive_context, wrapped
from retrylab.record.real_time import celery_time, new_id
from retrylab.record.recorder import (
    HEADER,
    Recorder,
    current_recorder,
    recorder_or_none,
    recording,
    stamp_in,
)
from retrylab.record.sending import MAY_HOLD_HIDDEN, parts_of, published, stamp_reprs
from retrylab.trace import events as ev

_CALLBACKS = ("on_success", "on_failure", "on_timeout", "revoked", "_announce_revoked", "cancel")

_finishing: ContextVar[list[Recorder] | None] = ContextVar("finishing", default=None)


@passive_context
def _finish_afterwards(*recorders: Recorder) -> Iterator[None]:
    """Record the end of these deliveries once the outermost of Celery's callbacks returns."""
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
            recorder.record(ev.Finished())


def create_task_handler(original: Function, consumer: Any, *args: Any, **kwargs: Any) -> Function:
    return wrapped(original(consumer, *args, **kwargs), functools.partial(_receive, consumer))


def _receive(consumer: Any, handle: Function, message: Any) -> Any:
    if not (worker := recorder_or_none()) or message.headers is None:
        return handle(message)
    if HEADER not in message.headers or MAY_HOLD_HIDDEN in message.headers[HEADER]:
        worker.fetch_hidden()
    if HEADER not in message.headers and not _record_unwatched_sender(worker, consumer, message):
        return handle(message)
    # A message can be delivered more than once, and each delivery is a strand of its own.
    message.headers[HEADER] = stamp = {**message.headers[HEADER], "delivery": new_id()}
    recorder = worker.for_delivery(stamp)
    most = getattr(consumer.controller, "max_concurrency", None) or consumer.pool.limit
    with recording(recorder):
        if from_rabbitmq := rabbitmq.is_from_rabbitmq(message):
            rabbitmq.track_unacknowledged(message)
        # An event loop starts no message with an ETA before this returns, so one write will do.
        # Without one, as on gevent, the timer could start it while its receipt was being written.
        has_eta = bool(message.headers.get("eta"))
        recorder.is_buffering = has_eta and consumer.hub is not None
        recorder.record(ev.Received(stamp["message"], most == 1, from_rabbitmq))
        try:
            handled = handle(message)
            if has_eta or "task" not in message.headers:  # protocol 1 does not say
                recorder.record(ev.Scheduled())
            return handled
        except Exception as error:  # on which the worker may reconnect, and try again for ever
            worker.record(ev.Noted(f"Taking a message failed with {describe(error)}."))
            raise
        finally:
            _stop_buffering(recorder)


def _stop_buffering(recorder: Recorder) -> None:
    recorder.is_buffering = False
    recorder.flush()


def _record_unwatched_sender(worker: Recorder, consumer: Any, message: Any) -> bool:
    """Record and stamp a message that has no stamp. Return False if it is not a task's."""
    headers = {**message.headers, HEADER: {"scope": worker.scope, "message": new_id()}}
    try:
        fields, args, kwargs, _ = parts_of(headers, body := message.decode())
        hide_in_signatures(worker, body)
        stamp_reprs(worker, custom_reprs(fields, args, kwargs), headers, body)
        sent = published(headers, body, consumer.app, celery_time())
    except Exception:  # it is no task, as the worker is about to find
        return False
    if "argsrepr" in headers:  # it shows the arguments as they were before they were serialised
        kwargs = str(headers.get("kwargsrepr") or "").removeprefix("{}")
        sent = replace(sent, arguments=describe_arguments(str(headers["argsrepr"]), kwargs))
    Recorder(worker.sink, worker.scope).record(replace(sent, queue=""))
    message.headers[HEADER] = headers[HEADER]
    return True


def limit_rate(original: Function, consumer: Any, request: Any, bucket: Any, tokens: int) -> Any:
    """Record that a request has been left waiting for its rate limit."""
    limited = original(consumer, request, bucket, tokens)
    recorder, stamp = recorder_or_none(), stamp_in(request.request_dict)
    if recorder and stamp and bucket.contents and bucket.contents[-1][0] is request:
        recorder.for_delivery(stamp).record(ev.Scheduled(for_rate_limit=True))
    return limited


def refuse_unknown(original: Function, consumer: Any, body: Any, message: Any, exc: Any) -> Any:
    with _refusing("no task has that name"):
        return original(consumer, body, message, exc)


def refuse_invalid(original: Function, *args: Any) -> Any:
    with _refusing(describe(args[-1])):
        return original(*args)


@passive_context
def _refusing(why: str) -> Iterator[None]:
    recorder = recorder_or_none()
    if not (recorder and recorder.stamp):
        yield
        return
    with _finish_afterwards(recorder):
        recorder.record(ev.Intervened("refused", f"discards the message: {why}"))
        yield


def change_queues(original: Function, consumer: Any, *args: Any, **kwargs: Any) -> Any:
    changed = original(consumer, *args, **kwargs)
    if recorder := recorder_or_none():
        recorder.record(ev.Consuming(*queues_and_broker(consumer)))
    return changed


def reconnected(original: Function, consumer: Any) -> Any:
    if consumer.restart_count > 0 and (recorder := recorder_or_none()):
        recorder.record(ev.Consuming(*queues_and_broker(consumer), reconnected=True))
    return original(consumer)


def queues_and_broker(consumer: Any) -> tuple[list[str], str]:
    """Return the names of the queues that a consumer reads, and its database or virtual host."""
    # A broadcast is heard as it is published. Nobody reads a list of that name.
    read = (q for q in consumer.task_consumer.queues if getattr(q.exchange, "type", "") != "fanout")
    queues = [queue.name for queue in read]
    return queues, str(consumer.connection.virtual_host)


def kill_for_hard_limit(original: Function, *args: Any) -> Any:
    with _finish_afterwards():  # the task can still run its `finally` until the kill is done
        return original(*args)


def observe_request(original: Function, request: Any, *args: Any, **kwargs: Any) -> None:
    """Wrap the callbacks of a new request, so that each records to the request's delivery."""
    original(request, *args, **kwargs)
    if stamp_in(request.request_dict) and recorder_or_none():
        recorder = current_recorder()
        for name in _CALLBACKS:
            around(request, name, functools.partial(_callback, recorder, name))
        around(request, "execute_using_pool", functools.partial(_execute, recorder))
        around(request, "acknowledge", functools.partial(_acknowledge, recorder, request))
        around(request, "reject", functools.partial(_reject, recorder, request))


def _execute(recorder: Recorder, original: Function, *args: Any, **kwargs: Any) -> Any:
    _stop_buffering(recorder)  # an ETA from before the machine's start goes straight to the pool
    return original(*args, **kwargs)


def _callback(recorder: Recorder, name: str, original: Function, *args: Any, **kwargs: Any) -> Any:
    finishing = [recorder]
    with recording(recorder):
        match name, args:
            case "revoked", _:  # only a question, though it may log
                finishing = []
            case "_announce_revoked", (reason, *_):
                recorder.record(ev.Intervened("revoked", f"gives the task up: {reason}"))
            case "cancel", _:
                cancellation = _cancellation(args[0] if args else kwargs["pool"])
                if cancellation.kind == "not cancelled":
                    finishing = []
                recorder.record(cancellation)
            case "on_timeout", _:
                soft, seconds = args or (kwargs["soft"], kwargs["timeout"])
                if soft:
                    finishing = []
                kind: Any = "soft limit" if soft else "hard limit"
                reached = f"the {kind} of {seconds:g} s is reached"
                recorder.record(ev.Intervened(kind, reached, seconds))
            case "on_failure", (failure, *_):
                recorder.fetch_hidden()  # a custom Request may log the pool process's error
                if issubclass(failure.type, WorkerLostError):
                    recorder.record(ev.Intervened("lost", "the process that ran the task is lost"))
        with _finish_afterwards(*finishing):
            return original(*args, **kwargs)


def _cancellation(pool: Any) -> ev.Intervened:
    if getattr(pool.terminate_job, "__func__", None) is BasePool.terminate_job:
        return ev.Intervened("not cancelled", "tries to cancel the task, which its pool cannot do")
    runs_in = "greenlet" if pool.is_green else "process"
    return ev.Intervened("cancelled", f"cancels the task, and ends its {runs_in}")


def _acknowledge(recorder: Recorder, request: Any, original: Function) -> Any:
    if request.task.acks_late and not request.acknowledged:
        recorder.record(ev.Answered(recorder.stamp["message"], "acknowledged"))
    return original()


def _reject(recorder: Recorder, request: Any, original: Function, requeue: bool = False) -> Any:
    if request.acknowledged:
        return original(requeue=requeue)
    with _finish_afterwards(recorder):
        how: Any = "requeued" if requeue else "rejected"
        recorder.record(ev.Answered(recorder.stamp["message"], how))
        return original(requeue=requeue)
