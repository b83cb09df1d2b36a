"""One notebook's workers, and the %%worker cells that they run."""

import atexit
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from retrylab.cells import modules
from retrylab.cells.cell import Cell, provided_app
from retrylab.cells.cell_lab import CellLab
from retrylab.cells.leftovers import Leftovers
from retrylab.cells.local_servers import RunnerInfo, current_runner
from retrylab.cells.patches import install_cell_patches
from retrylab.cells.worker_group import WorkerGroup, settings_for, workers_environment
from retrylab.cells.workers import make_way_for
from retrylab.errors import LabError
from retrylab.record.patching import Function, Patch, apply
from retrylab.record.recorder import set_default_recorder
from retrylab.worker import wall_clock
from retrylab.worker.options import JOIN, checked_name, name_in, parse_options


def _real_date(original: Function) -> Any:
    return original() - timedelta(seconds=wall_clock.ahead())


_JUPYTERS_DATES = [
    Patch(target, _real_date, "Jupyter times cells and finds idle kernels by its messages' dates")
    for target in ("jupyter_client.session:utcnow", "ipykernel.kernelbase:now")
]


class _NotebookLab(CellLab):
    def __init__(self, on_send: Callable[[Any, str], None], earlier: CellLab | None) -> None:
        super().__init__(WorkerGroup(), earlier=earlier)
        self._on_send = on_send

    def before_sending(self, app: Any, task: str) -> None:
        self._on_send(app, task)
        if problem := self.workers.problem():
            raise LabError(problem)


class Session:
    def __init__(self) -> None:
        self._lab: CellLab | None = None
        self._running: Cell | None = None
        self._joined: list[Cell] = []  # earlier cells, whose tasks can still be sent
        self._loading: tuple[Cell, list[str], dict[str, str]] | None = None
        self._starting = threading.Lock()
        self._defined_in: WeakKeyDictionary[Any, int] = WeakKeyDictionary()

    @property
    def lab(self) -> CellLab:
        if not self._lab:
            raise LabError("This needs the lab: run `%load_ext retrylab` first.")
        return self._lab

    def connect(self) -> RunnerInfo:
        """Take a namespace, or a new one if the last was lost."""
        runner = current_runner()
        if not self._lab:
            install_cell_patches()
            apply(_JUPYTERS_DATES, ExitStack())
        elif self._lab.workers.connection_problem():
            self._lab.workers.close()
        else:
            return runner
        self._lab = _NotebookLab(self._before_sending, self._lab)
        # IPython lets go of its handles as it exits, after Redis has gone.
        atexit.register(setattr, self._lab.namespace, "closed", True)
        set_default_recorder(self._lab.recorder)
        return runner

    def run_cell(self, line: str, source: str, number: int) -> dict[str, Any]:
        """Run a cell here, then in a fresh worker. If it fails here, the last worker stays."""
        last, cell = self._running, None
        put_last_back = self._take_away(last)
        try:
            self.connect()
            options = parse_options(line, provided_app())
            if JOIN in options and not name_in(options):
                raise LabError(f"A worker that joins needs a name: `{JOIN} --hostname new`.")
            if JOIN not in options:  # the cell itself may connect to a server that it keeps
                namespace = self.lab.namespace
                put_last_back.callback(setattr, namespace, "settings", namespace.settings)
                namespace.settings = settings_for(options)
            cell = Cell(source, provided_app())
            self._loading = cell, options, workers_environment()
            cell.load()
            self._start_worker()
        finally:
            self._loading = None
            if cell and self._running is not cell:
                self._take_away(cell)
            if last and self._running is last:
                put_last_back.close()
            if self._running:
                sys.modules["cell"] = self._running.module
                self._running.app.set_current()
                self._running.app.set_default()
        self._defined_in.update(dict.fromkeys(cell.apps, number))
        return {name: value for name, value in vars(cell.module).items() if name[:2] != "__"}

    @staticmethod
    def _take_away(cell: Cell | None) -> ExitStack:
        going = modules.reloadable_modules()
        return cell.take_away(going) if cell else Leftovers(ModuleType("cell")).take_away([], going)

    def _start_worker(self) -> None:
        with self._starting:  # a cell may send from several threads
            if not self._loading:
                return
            cell, options, environment = self._loading
            self._loading, sources = None, {"": cell.source}
            if JOIN in options:
                make_way_for(name := checked_name(name_in(options)))
                self.lab.workers.join(name, sources, options, environment)
                self._joined += filter(None, [self._running])
            else:
                for earlier in filter(None, [*self._joined, self._running]):
                    earlier.close()
                self._joined, self._running = [], None
                self.lab.workers.start(sources, options, environment)
            self._running = cell

    def _before_sending(self, app: Any, task: str) -> None:
        self._start_worker()  # the cell sends a task before its end
        cells = filter(None, [*self._joined, self._running])
        if app in self._defined_in and not any(app in cell.apps for cell in cells):
            raise LabError(
                f"{task} comes from the %%worker cell that ran as"
                f" [{self._defined_in[app]}], whose worker has since been replaced:"
                " run that cell again."
            )


session = Session()
