"""Record each write to a result backend of any kind, and whether the backend kept it.

No signal reports a dropped write, so we read the backend before and after.
"""

from dataclasses import dataclass
from typing import Any

from retrylab.record.describe import describe, describe_stored
from retrylab.record.patching import Function
from retrylab.record.recorder import Recorder, recorder_or_none
from retrylab.record.uninterrupted import uninterrupted
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored


@dataclass(frozen=True)
class Entry:
    stored: Stored
    written: Any = None  # the backend's own date, which tells a result from its repeat


def read_entry(backend: Any, task_id: str) -> Entry:
    """Read a task's entry from the backend, bypassing its cache and its retries."""
    with uninterrupted():
        try:
            meta = backend._get_task_meta_for(task_id)
        except Exception as error:
            return Entry(Stored(note=f"cannot be read: {describe(error)}", is_unreadable=True))
    if meta.get("result") is not None and (recorder := recorder_or_none()):
        recorder.fetch_hidden()
    state = str(meta["status"])
    return Entry(Stored(state, describe_stored(state, meta.get("result"))), meta.get("date_done"))


def store_result(
    original: Function, backend: Any, task_id: str, result: Any, state: str, *a: Any, **kw: Any
) -> Any:
    if not (recorder := recorder_or_none()):
        return original(backend, task_id, result, state, *a, **kw)
    before = read_entry(backend, task_id)
    held = before.stored
    write = ev.Wrote(
        str(task_id), str(state), describe_stored(state, result), held.state, held.value
    )
    returned = _write(recorder, write, original, backend, task_id, result, state, *a, **kw)
    if _may_drop(backend, write) and read_entry(backend, task_id) == before:
        recorder.record(ev.NotStored(write.task_id))
    return returned


def _may_drop(backend: Any, write: ev.Wrote) -> bool:
    """Whether an entry that looks unchanged would mean that the write was dropped."""
    if not write.previous_state:
        return False
    if write.previous_state == "PENDING":
        # Celery's own backends always take a first write, which a caller may forget() at once.
        return write.state != "PENDING" and not type(backend).__module__.startswith("celery.")
    # A state that is not final has no date, so a repeat of it may change nothing.
    return write.state in ev.READY_STATES or write.state != write.previous_state


def send_reply(
    original: Function, backend: Any, task_id: str, result: Any, state: str, *a: Any, **kw: Any
) -> Any:
    """Record a write to rpc://, without reading it back, which would consume the reply."""
    if not (recorder := recorder_or_none()):
        return original(backend, task_id, result, state, *a, **kw)
    write = ev.Wrote(str(task_id), str(state), describe_stored(state, result), as_reply=True)
    return _write(recorder, write, original, backend, task_id, result, state, *a, **kw)


def _write(recorder: Recorder, write: ev.Wrote, original: Function, /, *a: Any, **kw: Any) -> Any:
    # Before the write, so that it is in the trace by the time it wakes a get().
    recorder.record(write)
    try:
        return original(*a, **kw)
    except Exception as error:
        recorder.record(ev.NotStored(write.task_id, describe(error)))
        raise


def report_to_chord(original: Function, backend: Any, request: Any, *a: Any, **kw: Any) -> Any:
    if request.group and (recorder := recorder_or_none()):
        recorder.record(ev.Reported(request.group))
    return original(backend, request, *a, **kw)
