"""Record an attempt from inside the pool process (or thread, or greenlet) that runs it."""

import contextlib
import functools
import sys
from contextvars import ContextVar
from types import FrameType
from typing import Any

from celery import Celery, signals
from celery.exceptions import Ignore

from retrylab import limits
from retrylab.probes.around import Function, around
from retrylab.probes.describe import describe
from retrylab.probes.handlers import ExceptionWatch
from retrylab.probes.recorder import HEADER, current_recorder, delivery_recorder, recording
from retrylab.trace import events as ev

_watch: ContextVar[ExceptionWatch | None] = ContextVar("watch", default=None)


def install() -> None:
    signals.task_prerun.connect(_before)
    signals.task_postrun.connect(_after)
    around(Celery, "_task_from_fun", _observe_task)
    around(Celery, "register_task", _observe_task)
    if "gevent.monkey" in sys.modules:
        # Greenlets share one trace function. Setting it while some are suspended crashes 3.15.
        sys.settrace(_enter_frame)


def _before(task: Any, **_: Any) -> None:
    if stamp := task.request.get(HEADER):
        task.request.retrylab_exit = contextlib.ExitStack()
        recorder = task.request.retrylab_exit.enter_context(recording(delivery_recorder(stamp)))
        recorder.lease.redis.hset(recorder.lease.key("running"), recorder.strand, task.name)
        recorder.record(ev.Started())


def _after(task: Any, **_: Any) -> None:
    if task.request.get(HEADER):
        task.request.retrylab_exit.close()


def _observe_task(original: Function, *args: Any, **kwargs: Any) -> Any:
    task = original(*args, **kwargs)
    if not hasattr(task, "retrylab_observed"):
        task.retrylab_observed = True
        around(task, "run", functools.partial(_run, task))
    return task


def _run(task: Any, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if _watch.get() or current_recorder().strand == ev.CALLER:  # called as a plain function
        return original(*args, **kwargs)
    recorder = current_recorder()
    if task.request.called_directly:
        recorder.record(ev.CalledBack(task.name))
        return original(*args, **kwargs)
    _stop_if_endless(task)
    watch = ExceptionWatch(recorder)
    token = _watch.set(watch)
    tracing = sys.gettrace() is _enter_frame
    if not tracing:
        sys.settrace(_enter_frame)
    try:
        value = original(*args, **kwargs)
    except BaseException as error:
        recorder.record(ev.Ended("raised", describe(error), watch.serial(error)))
        raise
    finally:
        _watch.reset(token)
        if recorder.unfinished_line:
            print()
        if not tracing:
            sys.settrace(None)
    recorder.record(ev.Ended("returned", describe(value)))
    return value


def _enter_frame(frame: FrameType, event: str, argument: Any) -> Any:
    watch = _watch.get()
    return watch.enter(frame) if watch else None


def _stop_if_endless(task: Any) -> None:
    recorder = current_recorder()
    counts = recorder.lease.key("attempts")
    for counted, limit, what in (
        (f"task {task.request.id}", limits.ATTEMPTS_PER_TASK, "of one task"),
        (f"call {task.request.root_id}", limits.ATTEMPTS_PER_CALL, "from one call"),
    ):
        if recorder.lease.redis.hincrby(counts, counted) > limit:
            stop = f"the lab stops here, at its limit of {limit} attempts {what}"
            recorder.record(ev.Intervened("lab limit", stop))
            raise Ignore
