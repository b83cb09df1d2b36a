"""Drop the attempts of a task that would never stop retrying, or never stop sending others."""

import functools
from collections import Counter
from typing import Any

from celery.exceptions import TaskRevokedError
from celery.worker import state

from retrylab import limits
from retrylab.record.recorder import Recorder, current_recorder
from retrylab.record.sending import CHORD_UNLOCK
from retrylab.trace import events as ev


class Runaways:
    def __init__(self, attempts_per_task: int) -> None:
        self._attempts_per_task = attempts_per_task
        self._of_task: Counter[str] = Counter()
        self._of_call: Counter[str] = Counter()
        self._generation: Counter[str] = Counter()

    def count_attempt(self, request: Any, **_: Any) -> None:
        task, call = request.id, request.root_id or request.id
        if request.name != CHORD_UNLOCK:  # it retries every second for as long as a header takes
            self._of_task[task] += 1
        self._of_call[call] += 1
        self._generation.setdefault(task, self._generation[request.parent_id] + 1)
        for count, limit, what in (
            (self._of_task[task], self._attempts_per_task, "attempts of one task"),
            (self._generation[task], limits.GENERATIONS, "tasks in a line, each sent by the last"),
            (self._of_call[call], limits.ATTEMPTS_PER_CALL, "attempts from one call"),
        ):
            if count > limit:
                why = f"the lab drops the message, at its limit of {limit:,} {what}"
                drop = functools.partial(_drop, current_recorder(), request, why)
                request.execute_using_pool = drop
                return


def _drop(recorder: Recorder, request: Any, why: str, *_: Any, **__: Any) -> None:
    recorder.record(ev.Intervened("lab limit", why))
    request.reject(requeue=False)
    state.task_ready(request)
    raise TaskRevokedError(request.id)  # on which the worker frees the place that it had kept
