"""One notebook's worker, and the %%worker cell that it runs."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

from retrylab.errors import LabError
from retrylab.lab.bench import Bench
from retrylab.lab.connection import Lab, current_lab
from retrylab.lab.journal import Journal
from retrylab.probes import caller
from retrylab.probes.recorder import current_recorder, set_default_recorder
from retrylab.trace import events as ev
from retrylab.worker.cell import Cell, forget_learners_modules, provided_app
from retrylab.worker.options import parse_options


class Session:
    def __init__(self) -> None:
        self.journals: list[Journal] = []  # the last is current; the others keep old timelines
        self._running: Cell | None = None
        self._loading: tuple[Cell, list[str]] | None = None
        self._defined_in: WeakKeyDictionary[Any, int] = WeakKeyDictionary()

    def connect(self) -> Lab:
        """Take a lease, or a new one if the last was lost."""
        lab = current_lab()
        if not self.journals:
            caller.install()
            caller.before_sending.append(self._before_sending)
        elif self.journals[-1].bench.lease_problem():
            self.journals[-1].bench.close()
        else:
            return lab
        self.journals.append(Journal(Bench()))
        set_default_recorder(self.journals[-1])
        return lab

    def run_cell(self, line: str, source: str, number: int) -> dict[str, Any]:
        """Run a cell here, then in a fresh worker. If it fails here, the last worker stays."""
        self.connect()
        app = provided_app()
        options = parse_options(line, provided_app())
        forget_learners_modules()
        cell = Cell(source, app)
        self._loading = cell, options
        try:
            cell.load()
            self._start_worker()
        finally:
            self._loading = None
            if self._running:
                sys.modules["cell"] = self._running.module
                self._running.app.set_current()
                self._running.app.set_default()
        self._defined_in.update(dict.fromkeys(cell.apps, number))
        return {name: value for name, value in vars(cell.module).items() if name[:2] != "__"}

    def _start_worker(self) -> None:
        if self._loading:
            if self._running:
                self._running.close()
            (cell, options), self._loading, self._running = self._loading, None, None
            journal = self.journals[-1]
            queues = journal.bench.start_worker({journal.scope: cell.source}, options)
            journal.record(ev.WorkerStarted(queues))
            self._running = cell

    def _before_sending(self, app: Any, task: str) -> None:
        journal = current_recorder()
        if journal not in self.journals:  # an explorer's or a grader's
            return
        self._start_worker()  # the cell sends a task before its end
        if app in self._defined_in and not (self._running and app in self._running.apps):
            raise LabError(
                f"{task.rpartition('.')[2]} comes from the %%worker cell that ran as"
                f" [{self._defined_in[app]}], whose worker has since been replaced:"
                " run that cell again."
            )
        if problem := self.journals[-1].bench.problem():
            raise LabError(problem)


session = Session()
