"""The caller's object in a notebook, an explorer or a grader."""

import itertools
import threading
from typing import Any, NoReturn, cast

from markupsafe import Markup

from retrylab.cells.worker_group import WorkerGroup
from retrylab.draw.markup import Figure
from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.record.reading import members_of
from retrylab.testing.lab import Lab
from retrylab.trace import events as ev

_OF_A_TIMELINE = {"trace", *(name for name in vars(Timeline) if not name.startswith("_"))}


class _Remark(Figure):
    """A sentence in place of a timeline. Asking it for what a timeline has is an error."""

    def __getattr__(self, name: str) -> NoReturn:
        raise LabError(self.text) if name in _OF_A_TIMELINE else AttributeError(name)


class CellLab(Lab):
    how_to_get_processes = "`%%worker --concurrency {}`"
    workers: WorkerGroup

    def __init__(self, workers: WorkerGroup, scope: str = "", earlier: Lab | None = None) -> None:
        super().__init__(workers.namespace, scope)
        self.workers = workers
        self._earlier = earlier  # which the notebook had until it lost Redis

    def before_sending(self, app: Any, task: str) -> None:
        """Do nothing: an experiment's worker is started before its caller runs."""

    def all_tasks(self) -> set[str]:
        events = reversed(self.reader.read().recorded)
        latest = itertools.takewhile(lambda event: not isinstance(event, ev.WorkerStarted), events)
        return {event.task_id for event in latest if isinstance(event, ev.Published)}

    def unknown_task(self, results: Any, task_id: str, eager: bool, wait: float | None) -> Timeline:
        if self._earlier and not isinstance(
            old := self._earlier.timeline(*results, wait=wait), _Remark
        ):
            return old
        if eager:
            why = (
                "This task ran eagerly, in the notebook. No message was sent, so no worker saw it."
            )
        elif problem := self.workers.connection_problem():
            why = f"There is no record of {task_id}. {problem}"
        else:
            why = f"No task with the id {task_id} has been sent from this notebook's kernel."
        return cast(Timeline, _Remark(Markup('<p class="rl-say">{}</p>').format(why), why))

    def before_endless_get(self, result: Any) -> None:
        # Another thread may wait, since the notebook's main thread can still start a worker.
        if threading.current_thread() is not threading.main_thread() or self.crash_run:
            return
        self.reader.catch_up()
        if self.has_no_worker and not all(m.ignored or m.ready() for m in members_of(result)):
            raise LabError(
                self.workers.problem()
                or "No worker is running, so get() would wait for ever: start one, or give a"
                " timeout."
            )
