"""Record an attempt from inside the pool process (or thread, or greenlet) that runs it."""

import contextlib
import functools
import inspect
import threading
import types
import warnings
from collections.abc import Iterator
from typing import Any

from celery import Task
from celery.exceptions import Ignore
from celery.utils.time import rate

from retrylab.limits import SOURCE_LINES
from retrylab.record import log, source
from retrylab.record.describe import describe, exception_name
from retrylab.record.exceptions import ExceptionWatch, is_retry
from retrylab.record.hidden_arguments import hide_arguments, reprs_in
from retrylab.record.patching import Function, around, passive_context, wrapped
from retrylab.record.recorder import (
    Recorder,
    recorder_or_none,
    recording,
    running_within,
    set_default_recorder,
    stamp_in,
)
from retrylab.record.tracing import tracing
from retrylab.record.uninterrupted import forget_deferred_limit
from retrylab.trace import events as ev

HOOKS = ("before_start", "on_success", "on_retry", "on_failure", "after_return")
TASK_FUNCTION = "fun"  # what Celery's tracer calls the function that it runs
_LAZY: dict[type, str] = {
    types.CoroutineType: "a coroutine",
    types.GeneratorType: "a generator",
    types.AsyncGeneratorType: "an asynchronous generator",
}


def build_tracer(
    undo: contextlib.ExitStack, original: Function, name: str, task: Any, *args: Any, **kwargs: Any
) -> Any:
    """Wrap the function that Celery builds to run a task, and the task's hooks.

    The worker runs a task only through that function, however the task was registered.
    """
    if kwargs.get("eager"):
        return wrapped(original(name, task, *args, **kwargs), functools.partial(_run_eagerly, name))
    for hook in HOOKS:
        if hook not in vars(task) and getattr(type(task), hook) is not getattr(Task, hook):
            undo.callback(around(task, hook, functools.partial(run_as, hook)))
    tracer = original(name, task, *args, **kwargs)
    # It has chosen between `run` and a custom `__call__`. We want what comes out of that choice.
    plain = inspect.unwrap(tracer)
    variables = dict(zip(plain.__code__.co_freevars, plain.__closure__, strict=True))
    if TASK_FUNCTION in variables:
        around(variables[TASK_FUNCTION], "cell_contents", _call_task)
    return wrapped(tracer, functools.partial(_run_attempt, task))


def _run_eagerly(name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not ((recorder := recorder_or_none()) and recorder.stamp):
        return original(*args, **kwargs)
    recorder.record(ev.CalledBack(name, eagerly=True))
    with recording(recorder, within=name.rpartition(".")[2]):
        return original(*args, **kwargs)


def _run_attempt(
    task: Any, original: Function, uuid: str, args: Any, kwargs: Any, request: Any = None
) -> Any:
    outer, stamp = recorder_or_none(), stamp_in(request)
    if not (outer and stamp and "delivery" in stamp):
        return original(uuid, args, kwargs, request)
    recorder = outer.for_delivery(stamp)
    recorder.fetch_hidden()
    hide_arguments(recorder, reprs_in(stamp), args, kwargs)  # deserialising may have changed them
    recorder.watch = ExceptionWatch(recorder, task.__module__ or "")
    raised = False
    try:
        with recording(recorder), _as_default_recorder(recorder):
            outcome = original(uuid, args, kwargs, request)
            if outcome.info and outcome.info.state == "FAILURE":
                recorder.note(ev.Failed(describe(outcome.info.retval)))
            return outcome
    except Exception:  # every pool reports any other error, such as gevent's time limit
        raised = True
        raise
    finally:
        forget_deferred_limit()
        recorder.is_over = True
        recorder.note_overflow()
        recorder.record(ev.PoolDone(raised))


@passive_context
def _as_default_recorder(recorder: Recorder) -> Iterator[None]:
    """Attribute every thread's events to this attempt, if it runs in the main thread.

    Such a process runs one task at a time.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    last = set_default_recorder(recorder)
    try:
        yield
    finally:
        set_default_recorder(last)


def started(task: Any, **_: Any) -> None:
    """Record the start of an attempt, with the task's source."""
    recorder = recorder_or_none()
    if recorder and recorder.watch and not task.request.is_eager:
        code = recorder.code = source.code_of(task.run)
        text = "".join(source.lines_of(code)[:SOURCE_LINES]) if code else ""
        first = code.co_firstlineno if code else 0
        hard, soft = task.request.timelimit or (None, None)
        limits = filter(None, [hard or task.time_limit, soft or task.soft_time_limit])
        limit = min(limits, default=0)
        per_second = not task.app.conf.worker_disable_rate_limits and rate(task.rate_limit)
        interval = 1 / per_second if per_second else 0
        recorder.record(ev.Started(task.name, bool(task.acks_late), text, first, limit, interval))


def _call_task(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    recorder = recorder_or_none()
    if not (recorder and recorder.watch):
        return original(*args, **kwargs)
    try:
        with tracing():
            value = original(*args, **kwargs)
    except BaseException as error:
        _record_exit(recorder, error)
        raise
    _record_exit(recorder, None)
    recorder.record(ev.Ended("returned", describe(value), never_run=_LAZY.get(type(value), "")))
    return value


def run_as(name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call a hook, a signal receiver or an error callback, and record what it does as its own."""
    recorder = recorder_or_none()
    with recording(recorder, within=name):
        if not (recorder and recorder.stamp):
            return original(*args, **kwargs)
        try:
            with tracing() if recorder.watch else contextlib.nullcontext():
                value = original(*args, **kwargs)
        except BaseException as error:
            _record_exit(recorder, error)
            raise
        log.finish_line(recorder)
        return value


def never_awaited(original: Function, coroutine: Any) -> None:
    if (recorder := recorder_or_none()) and recorder.watch and not recorder.is_over:
        recorder.note(ev.NeverAwaited(coroutine.__name__))
    if coroutine.cr_origin:
        original(coroutine)
    else:  # the original would name our line, and not the one that dropped the coroutine
        text = f"coroutine '{coroutine.__qualname__}' was never awaited"
        warnings.warn(text, RuntimeWarning, stacklevel=3, source=coroutine)


def _record_exit(recorder: Recorder, error: BaseException | None) -> None:
    log.finish_line(recorder)
    if recorder.watch and not running_within():
        recorder.watch.record_untraced(escaping=error)
    if error is not None:
        serial = recorder.watch.serial(error) if recorder.watch else None
        name = exception_name(error)
        predicates = is_retry(error), isinstance(error, Ignore)
        recorder.record(ev.Ended("raised", describe(error), name, serial, *predicates))
