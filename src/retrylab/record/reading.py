"""Record what a handle reads from the result backend: by `get()`, or by asking its state."""

import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from celery.exceptions import TimeoutError as GetTimeout
from celery.result import ResultSet

from retrylab.errors import LabError
from retrylab.record.describe import describe, describe_stored
from retrylab.record.patching import Function, is_wrapper_frame
from retrylab.record.recorder import Recorder, recorder_or_none
from retrylab.trace import events as ev

# The timeout that `get()` was called with, where a wrapper has passed on only what is left of it.
whole_timeout: ContextVar[float] = ContextVar("whole_timeout")
_inside_get = ContextVar("inside_get", default=False)


def read_meta(original: Function, result: Any) -> Any:
    meta = original(result)
    if meta and (recorder := recorder_or_none()):
        if meta.get("result") is not None:
            recorder.fetch_hidden()
        _record_read(recorder, result.id, meta)
    return meta


def _record_read(recorder: Recorder, task_id: str, meta: Any) -> None:
    if (state := meta["status"]) != "PENDING":
        value = describe_stored(state, meta.get("result"))
        recorder.record_if_changed(task_id, ev.Read(str(task_id), state, value))


def get(original: Function, result: Any, *args: Any, **kwargs: Any) -> Any:
    """Record a wait for a result, what it read from the backend, and how it ended."""
    recorder = recorder_or_none()
    if _inside_get.get() or not recorder:  # a group's get() calls its members'
        return original(result, *args, **kwargs)
    members = list(members_of(result))
    task_ids = [str(member.id) for member in members]
    drawn = not _called_by_celery()  # as when a chord collects its header's results

    def record(how: Any, value: object, timeout: float = 0) -> None:
        recorder.fetch_hidden()
        for member in members:
            if meta := getattr(member, "_cache", None):
                _record_read(recorder, member.id, meta)
            elif how == "returned" and not member.ignored:
                recorder.note(ev.Read(str(member.id)))
        if drawn:
            recorder.note(ev.Got(task_ids, how, describe(value), _state_read(members), timeout))
        recorder.flush()

    if drawn and recorder.stamp:
        recorder.record(ev.Waiting(task_ids))
    elif drawn:
        recorder.note(ev.Waiting(task_ids))
    token = _inside_get.set(True)
    try:
        value = original(result, *args, **kwargs)
    except LabError:
        raise
    except Exception as error:
        timed_out = isinstance(error, GetTimeout) and not all(m._cache for m in members)
        timeout = whole_timeout.get(args[0] if args else kwargs.get("timeout"))
        record("timed out" if timed_out else "raised", error, (timed_out and timeout) or 0)
        raise
    finally:
        _inside_get.reset(token)
    record("returned", value)
    return value


def members_of(result: Any) -> Iterator[Any]:
    """Yield a result itself, or all the results inside a group's."""
    if isinstance(result, ResultSet):
        for member in result.results:
            yield from members_of(member)
    else:
        yield result


def _state_read(members: list[Any]) -> str:
    states = [(getattr(member, "_cache", None) or {}).get("status", "") for member in members]
    return "FAILURE" if "FAILURE" in states else "" if "" in states else next(iter(states), "")


def _called_by_celery() -> bool:
    frame: Any = sys._getframe()
    while is_wrapper_frame(frame):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith(("celery.", "django_celery_results."))


def forget(original: Function, backend: Any, task_id: str) -> Any:
    forgotten = original(backend, task_id)
    if recorder := recorder_or_none():
        recorder.record(ev.Forgot(str(task_id)))
    return forgotten
