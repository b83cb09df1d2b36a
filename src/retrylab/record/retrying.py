"""Record why a call of `retry()` sent no message."""

import inspect
from typing import Any

from celery import Task
from celery.exceptions import Reject

from retrylab.record.exceptions import is_retry
from retrylab.record.patching import Function
from retrylab.record.recorder import recorder_or_none
from retrylab.trace import events as ev

_PARAMETERS = list(inspect.signature(Task.retry).parameters)[1:]


def retry(original: Function, task: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(task, *args, **kwargs)
    except Exception as error:
        recorder = recorder_or_none()
        given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        if recorder and recorder.stamp and (why := _why_not(task, error, given.get("max_retries"))):
            recorder.note(ev.NotRetried(why))
        raise


def _why_not(task: Any, error: Exception, max_retries: int | None) -> str:
    request, name = task.request, task.name.rpartition(".")[2]
    if request.called_directly:
        # A call of the task pushes a request, and a new thread has none at all.
        how = "was called as a function" if task.request_stack.top else "has no request here"
        return f"{name} {how}, so there is no message to send again"
    if is_retry(error):
        return ""
    most = task.max_retries if max_retries is None else max_retries
    if isinstance(most, int | float) and request.retries >= most:
        return f"max_retries is {most:g}, and no retry is left"
    return "its message could not be sent" if isinstance(error, Reject) else ""
