"""Drop the attempts of a task that would never stop retrying, or never stop sending others."""

import functools
from collections import Counter
from typing import Any

from celery.exceptions import TaskRevokedError
from celery.worker import state

from retrylab import limits
from retrylab.record.recorder import Recorder, current_recorder
from retrylab.trace import events as ev

_of_task: Counter[str] = Counter()
_of_call: Counter[str] = Counter()
_generation: Counter[str] = Counter()


def count_attempt(request: Any, **_: Any) -> None:
    _of_task[request.id] += 1
    _of_call[request.root_id or request.id] += 1
    _generation.setdefault(request.id, _generation[request.parent_id] + 1)
    for count, limit, what in (
        (_of_task[request.id], limits.ATTEMPTS_PER_TASK, "attempts of one task"),
        (_generation[request.id], limits.GENERATIONS, "tasks in a line, each sent by the last"),
        (_of_call[request.root_id], limits.ATTEMPTS_PER_CALL, "attempts from one call"),
    ):
        if count > limit:
            why = f"the lab drops the message, at its limit of {limit:,} {what}"
            request.execute_using_pool = functools.partial(_drop, current_recorder(), request, why)
            return


def _drop(recorder: Recorder, request: Any, why: str, *_: Any, **__: Any) -> None:
    recorder.record(ev.Intervened("lab limit", why))
    request.reject(requeue=False)
    state.task_ready(request)
    raise TaskRevokedError(request.id)  # on which the worker frees the place that it had kept
