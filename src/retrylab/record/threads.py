"""Record the threads and greenlets that an attempt starts as part of that attempt."""

import contextvars
import types
from typing import Any

from retrylab.record.describe import describe, exception_name
from retrylab.record.patching import Function, wrapped
from retrylab.record.recorder import (
    Recorder,
    adopt,
    current_recorder,
    recorder_or_none,
    recording,
    running_within,
)
from retrylab.record.tracing import tracing
from retrylab.trace import events as ev


def _in_this_attempt(function: Function) -> Function:
    recorder, within = recorder_or_none(), running_within()
    if not (recorder and recorder.watch):
        return function

    def run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with recording(recorder, within), tracing():
            return original(*args, **kwargs)

    return wrapped(function, run)


def start_thread(original: Function, thread: Any) -> Any:
    run = thread.run
    if (bound := _in_this_attempt(run)) is not run:
        # A method, because Sentry calls `run.__func__` with the thread.
        recorder = current_recorder()
        thread.run = types.MethodType(lambda _: _run(bound, recorder), thread)
    return original(thread)


def _run(function: Function, recorder: Recorder) -> None:
    try:
        function()
    except Exception as error:
        with recording(recorder, within="a thread"):
            recorder.record(ev.Ended("raised", describe(error), exception_name(error)))
        raise


def submit(original: Function, pool: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return original(pool, _in_this_attempt(function), *args, **kwargs)


def spawn_greenlet(greenlet: Any) -> None:
    if (recorder := recorder_or_none()) and recorder.watch:
        greenlet.gr_context = greenlet.gr_context or contextvars.Context()
        greenlet.gr_context.run(adopt, recorder, running_within())
