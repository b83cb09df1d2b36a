"""Record each write to the result backend, and whether the backend kept it.

No signal reports a dropped write, so we watch whether `_store_result` goes on to call `set`.
"""

from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from celery import states
from celery.backends.redis import RedisBackend

from retrylab.probes.around import Function, around
from retrylab.probes.describe import describe_stored
from retrylab.probes.recorder import current_recorder
from retrylab.trace import events as ev

_undecided: ContextVar[ev.Wrote | None] = ContextVar("undecided_write", default=None)


def install() -> None:
    around(RedisBackend, "_store_result", _store_result)
    around(RedisBackend, "set", _set)
    around(RedisBackend, "on_chord_part_return", _report_to_chord)


def _store_result(
    original: Function, backend: Any, task_id: str, result: Any, state: str, *a: Any, **kw: Any
) -> Any:
    failed = state == states.FAILURE and isinstance(result, dict) and "exc_type" in result
    value = backend.exception_to_python(dict(result)) if failed else result
    token = _undecided.set(ev.Wrote(task_id, state, describe_stored(state, value), stored=False))
    try:
        returned = original(backend, task_id, result, state, *a, **kw)
        if dropped := _undecided.get():
            current_recorder().record(dropped)
        return returned
    finally:
        _undecided.reset(token)


def _set(original: Function, *args: Any, **kwargs: Any) -> Any:
    if write := _undecided.get():
        _undecided.set(None)
        # Before the write, so that it is in the trace by the time it wakes a get().
        current_recorder().record(replace(write, stored=True))
    return original(*args, **kwargs)


def _report_to_chord(original: Function, backend: Any, request: Any, *a: Any, **kw: Any) -> Any:
    if request.group:
        current_recorder().record(ev.Reported(request.group))
    return original(backend, request, *a, **kw)
