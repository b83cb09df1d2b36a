"""Run code on workers of its own, leaving the learner's alone. Explorers and graders use this."""

import ast
import contextlib
import functools
import io
import shlex
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from numbers import Number
from typing import Any, NoReturn
from uuid import UUID

from celery import _state
from celery.exceptions import TimeoutError as GetTimeout

from retrylab import crawler
from retrylab.cells.cell import Cell, provided_app
from retrylab.cells.cell_lab import CellLab
from retrylab.cells.patches import install_cell_patches
from retrylab.cells.worker_group import WorkerGroup, workers_environment
from retrylab.cells.workers import workers
from retrylab.errors import LabError
from retrylab.grading.experiment import Experiment, Run
from retrylab.record.describe import describe
from retrylab.record.recorder import recording
from retrylab.testing.crash_test import search
from retrylab.testing.lab import Lab
from retrylab.testing.outage import outage, own_redis
from retrylab.testing.results import with_backend
from retrylab.trace import events as ev
from retrylab.trace.crash import FAULTS
from retrylab.trace.trace import Trace
from retrylab.worker.options import SKIP_DELAYS

__all__ = ["Experiment", "Run", "run_experiments"]

WORKERS_AT_ONCE = 8


class _Unsettled(BaseException):
    """Ends a caller whose tasks never settle. No `except Exception` of its own can catch it."""


def run_experiments(
    experiments: Sequence[Experiment],
    share_workers: bool = False,
    on_done: Callable[[], None] = lambda: None,
) -> list[Run]:
    """Run experiments in parallel. With `share_workers`, equal options share one worker."""
    install_cell_patches()
    groups: dict[object, dict[int, Experiment]] = defaultdict(dict)
    for index, experiment in enumerate(experiments):
        # A skip moves the whole worker on, so one experiment would hurry the others.
        shares = share_workers and SKIP_DELAYS not in experiment.options
        groups[experiment.options if shares else index][index] = experiment

    runs: dict[int, Run] = {}
    threads = ThreadPoolExecutor(WORKERS_AT_ONCE)
    # An eager task flips this for the whole process, and two at once can leave it on.
    get_is_forbidden = _state.task_join_will_block()
    try:
        jobs = [threads.submit(_run_on_one_worker, list(g.values())) for g in groups.values()]
        for group, job in zip(groups.values(), jobs, strict=True):
            for index, run in zip(group, job.result(), strict=True):
                runs[index] = run
                on_done()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # an interrupt should not have to wait
        _state._set_task_join_will_block(get_is_forbidden)
    return [runs[index] for index in range(len(experiments))]


def _run_on_one_worker(experiments: list[Experiment]) -> list[Run]:
    scopes = [str(index) for index in range(len(experiments))] if experiments[1:] else [""]
    sources = {scope: e.code for scope, e in zip(scopes, experiments, strict=True)}
    with contextlib.closing(WorkerGroup()) as group, contextlib.ExitStack() as loaded:
        labs = [CellLab(group, scope) for scope in scopes]
        # The worker first: it can be killed if the code never finishes loading, and we cannot.
        group.start(sources, shlex.split(experiments[0].options), workers_environment())
        cells = []
        with recording(labs[0].recorder):
            app = provided_app()
        for lab in labs:
            with recording(lab.recorder):
                cell = Cell(sources[lab.recorder.scope], app)
                loaded.callback(cell.take_away, {})
                cells.append(cell.load_for_experiment())
        with ThreadPoolExecutor(len(experiments)) as threads:
            return list(threads.map(_run, experiments, cells, labs))


class _Names(dict[str, Any]):
    """The caller's variables that hold plain data. Handles and apps would stay connected."""

    def __init__(self, names: dict[str, Any], error: str | None) -> None:
        super().__init__({name: value for name, value in names.items() if _is_plain(value)})
        self._why = f"it raised {error}" if error else "only numbers, texts and the like are kept"

    def __missing__(self, name: str) -> NoReturn:
        raise LookupError(f"the caller left nothing in {name!r}: {self._why}")


def _is_plain(value: object, depth: int = 5) -> bool:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple | set):
        return depth > 0 and all(_is_plain(each, depth - 1) for each in value)
    return value is None or isinstance(value, Number | str | bytes | date | timedelta | UUID)


def _run(experiment: Experiment, cell: Cell, lab: Lab) -> Run:
    with recording(lab.recorder), contextlib.closing(cell):
        cell.app.set_current()
        lab.longest_get = experiment.seconds
        return (_crash_test if experiment.faults else _call)(experiment, cell, lab)


def _crash_test(experiment: Experiment, cell: Cell, lab: Lab) -> Run:
    runs = []

    def check() -> None:
        lab.namespace.databases.delete_keys()
        runs.append(_call(experiment, cell, lab))
        assert not experiment.broken(runs[-1])

    report = search(lab, check, experiment.faults, lambda *_: contextlib.nullcontext(int), True)
    for failure in report.failures:
        if not runs or not experiment.broken(runs[-1]):  # it was the lab that failed
            raise LabError(failure.finding)
        if failure.fault:
            return replace(runs[-1], disturbance=f"{FAULTS[failure.fault]} {failure.step}")
        return runs[-1]
    if not report:  # what was not tried is no pass
        return replace(runs[0], trace=replace(runs[0].trace, problem=" ".join(report.gaps())))
    return runs[0]


def _call(experiment: Experiment, cell: Cell, lab: Lab) -> Run:
    def story_after(seconds: float) -> Trace:
        # Replacing a killed process takes seconds where it is spawned, so each gives more time.
        kills = 0
        while True:
            trace = lab.settle(None, seconds, experiment.awaited_delay, experiment.most_attempts)
            if not trace.problem:
                return trace
            earlier, kills = kills, sum(each.kind == "lost" for each in trace.of(ev.Intervened))
            if kills == earlier:
                return trace

    def settle() -> None:
        if problem := story_after(experiment.seconds).problem:
            raise _Unsettled(problem)

    printed = io.StringIO()
    names: dict[str, Any] = {name: getattr(crawler, name) for name in crawler.__all__}
    names |= vars(cell.module)
    names |= {"print": functools.partial(print, file=printed), "settle": settle}
    names = {"workers": workers, "outage": outage, "own_redis": own_redis, **names}
    error, timed_out, problem, broken_promise = None, False, None, None
    try:
        if experiment.function:
            broken_promise = experiment.function(names)
        else:
            exec(compile(experiment.caller, "<caller>", "exec"), names)
    except _Unsettled as stop:
        problem = str(stop)
    except LabError:
        raise
    except Exception as raised:
        timed_out = isinstance(raised, GetTimeout)
        error = "TimeoutError" if timed_out else describe(raised)
        if isinstance(raised, AssertionError):
            broken_promise = _failed_assert(raised, experiment.caller, names)
    trace = story_after(experiment.seconds if experiment.settles and not problem else 0)
    if experiment.about and experiment.about in names:  # a caller that failed may not have it
        trace = trace.about([names[experiment.about].id])
    trace = with_backend(replace(trace, problem=problem or trace.problem), cell.app.backend)
    run = Run(experiment, trace, printed.getvalue(), error, timed_out, _Names(names, error))
    return replace(run, broken_promise=broken_promise)


def _failed_assert(error: AssertionError, caller: str, names: dict[str, Any]) -> str | None:
    """Return the message of the caller's own `assert`, or else its test and the values in it."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    if frame.f_code.co_filename != "<caller>":
        return None
    for node in ast.walk(ast.parse(caller)):
        if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or line):
            used = sorted({n.id for n in ast.walk(node) if isinstance(n, ast.Name)} & {*names})
            values = [f"`{n}` is {describe(names[n])}" for n in used if _is_plain(names[n])]
            found = " and ".join(values) or "it is false"
            return str(error) or f"`{ast.unparse(node.test)}` should be true, but {found}"
    return None
