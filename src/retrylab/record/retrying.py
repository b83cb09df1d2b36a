"""Record why a call of `retry()` sent no message."""

import inspect
from typing import Any

from celery import Task
from celery.exceptions import Reject, Retry

from retrylab.record.describe import exception_name
from retrylab.record.patching import Function
from retrylab.record.recorder import recorder_or_none
from retrylab.trace import events as ev

_PARAMETERS = list(inspect.signature(Task.retry).parameters)[1:]


def retry(original: Function, task: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(task, *args, **kwargs)
    except Exception as error:
        recorder = recorder_or_none()
        sent_none = task.request.called_directly or not isinstance(error, Retry)
        if recorder and recorder.stamp and sent_none:
            given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
            recorder.note(_not_retried(task, error, given.get("max_retries")))
        raise


def _not_retried(task: Any, error: Exception, max_retries: int | None) -> ev.NotRetried:
    request, name = task.request, task.name.rpartition(".")[2]
    if request.called_directly:
        # A call of the task pushes a request, and a new thread has none at all.
        how = "was called as a function" if task.request_stack.top else "has no request here"
        return ev.NotRetried(f"{name} {how}, so there is no message to send again")
    most = task.max_retries if max_retries is None else max_retries
    if isinstance(most, int | float) and request.retries >= most:
        return ev.NotRetried(f"max_retries is {most:g}, and no retry is left", is_spent=True)
    if isinstance(error, Reject):
        return ev.NotRetried("its message could not be sent")
    return ev.NotRetried(f"it failed with {exception_name(error)}")
