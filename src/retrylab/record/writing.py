"""Record each write to a result backend of any kind, and whether the backend kept it.

No signal reports a dropped write, so we compare what the backend holds before and after. We never
read before a write ourselves, since that would use up a dead connection on which the write fails.
"""

from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from celery.backends.base import BaseKeyValueStoreBackend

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
    return _entry(meta)


def _entry(meta: Any) -> Entry:
    if meta.get("result") is not None and (recorder := recorder_or_none()):
        recorder.fetch_hidden()
    state = str(meta["status"])
    return Entry(Stored(state, describe_stored(state, meta.get("result"))), meta.get("date_done"))


@dataclass
class _Write:
    recorder: Recorder
    event: ev.Wrote
    is_recorded: bool = False
    is_put_off: bool = False
    reads_first: bool = False
    before: Entry | None = None  # as Celery itself read it

    def record(self, before: Entry | None = None) -> None:
        """Record it, once. That comes first, so that it is in the trace when it wakes a get()."""
        if self.is_recorded:
            return
        with uninterrupted():
            self.is_recorded, self.before = True, before
            if held := before and before.stored:
                self.event = replace(
                    self.event, previous_state=held.state, previous_value=held.value
                )
            self.recorder.record(self.event)

    def make(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        token = _write.set(self)
        try:
            return original(*args, **kwargs)
        except Exception as error:
            self.record()
            self.recorder.record(ev.NotStored(self.event.task_id, describe(error)))
            raise
        finally:
            _write.reset(token)


_write: ContextVar[_Write | None] = ContextVar("write", default=None)


def is_storing_a_result() -> bool:
    return _write.get() is not None


def put_off_write(error: BaseException | None) -> None:
    """Record that the write in progress, if there is one, has failed so far."""
    if (write := _write.get()) and not write.is_put_off:
        write.record()
        write.recorder.record(ev.NotStored(write.event.task_id, describe(error)))
        write.is_put_off, write.is_recorded = True, False


def resume_write() -> None:
    """Record the next try at that write, unless Celery's own read is going to."""
    if (write := _write.get()) and not write.reads_first:
        write.record()


def store_result(
    original: Function, backend: Any, task_id: str, result: Any, state: str, *a: Any, **kw: Any
) -> Any:
    if not (recorder := recorder_or_none()):
        return original(backend, task_id, result, state, *a, **kw)
    write = _Write(recorder, ev.Wrote(str(task_id), str(state), describe_stored(state, result)))
    kind = type(backend)
    is_celerys = kind.__module__.startswith(("celery.", "django_celery_results."))
    write.reads_first = kind._store_result is BaseKeyValueStoreBackend._store_result
    if not write.reads_first:
        write.record()
    returned = write.make(original, backend, task_id, result, state, *a, **kw)
    write.record()
    if not write.before:
        after = read_entry(backend, task_id)
        held = after.stored
        # Celery's own backends always take a first write, which a caller may forget() at once.
        if held.state == "PENDING" != state and not is_celerys:
            recorder.note(ev.NotStored(str(task_id)))
        else:
            recorder.note(ev.ReadBack(str(task_id), held.state, held.value, str(after.written)))
        recorder.flush()
        return returned
    # Celery's own drop a write only after a SUCCESS.
    may_drop = write.event.previous_state == "SUCCESS" or not is_celerys
    is_checked = may_drop and write.event.must_change_its_entry
    if is_checked and read_entry(backend, task_id) == write.before:
        recorder.record(ev.NotStored(str(task_id)))
    return returned


def read_before_writing(original: Function, backend: Any, task_id: str) -> Any:
    """Record a write to a key-value backend with what Celery has just found there."""
    meta = original(backend, task_id)
    if (write := _write.get()) and write.event.task_id == str(task_id):
        write.record(_entry(meta))
    return meta


def send_reply(
    original: Function, backend: Any, task_id: str, result: Any, state: str, *a: Any, **kw: Any
) -> Any:
    """Record a write to rpc://, without reading it back, which would consume the reply."""
    if not (recorder := recorder_or_none()):
        return original(backend, task_id, result, state, *a, **kw)
    reply = ev.Wrote(str(task_id), str(state), describe_stored(state, result), as_reply=True)
    write = _Write(recorder, reply)
    write.record()
    return write.make(original, backend, task_id, result, state, *a, **kw)


def report_to_chord(original: Function, backend: Any, request: Any, *a: Any, **kw: Any) -> Any:
    if request.group and (recorder := recorder_or_none()):
        recorder.record(ev.Reported(request.group))
    return original(backend, request, *a, **kw)
