"""Run code on workers of its own, leaving the learner's alone. Explorers and graders use this."""

import contextlib
import functools
import io
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from retrylab import crawler
from retrylab.errors import LabError
from retrylab.lab.bench import Bench
from retrylab.lab.journal import Journal, with_backend
from retrylab.probes import caller
from retrylab.probes.describe import describe
from retrylab.probes.recorder import recording
from retrylab.trace import events as ev
from retrylab.trace.experiment import Experiment, Run
from retrylab.trace.trace import Trace
from retrylab.worker.cell import Cell, provided_app

__all__ = ["Experiment", "Run", "run_experiments"]

WORKERS_AT_ONCE = 8


def run_experiments(
    experiments: Sequence[Experiment],
    share_workers: bool = False,
    on_done: Callable[[], None] = lambda: None,
) -> list[Run]:
    """Run them side by side. With `share_workers`, those with equal options use one worker."""
    caller.install()
    groups: dict[object, dict[int, Experiment]] = defaultdict(dict)
    for index, experiment in enumerate(experiments):
        groups[experiment.options if share_workers else index][index] = experiment

    runs: dict[int, Run] = {}
    threads = ThreadPoolExecutor(WORKERS_AT_ONCE)
    try:
        jobs = [threads.submit(_run_on_one_worker, list(g.values())) for g in groups.values()]
        for group, job in zip(groups.values(), jobs, strict=True):
            for index, run in zip(group, job.result(), strict=True):
                runs[index] = run
                on_done()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # an interrupt should not have to wait
    return [runs[index] for index in range(len(experiments))]


def _run_on_one_worker(experiments: list[Experiment]) -> list[Run]:
    scopes = [str(index) for index in range(len(experiments))] if experiments[1:] else [""]
    sources = {scope: e.code for scope, e in zip(scopes, experiments, strict=True)}
    with contextlib.closing(Bench()) as bench:
        journals = [Journal(bench, scope) for scope in scopes]
        # The worker first: it can be killed if the code never finishes loading, and we cannot.
        queues = bench.start_worker(sources, shlex.split(experiments[0].options))
        app = provided_app()
        cells = []
        for journal in journals:
            journal.record(ev.WorkerStarted(queues))
            with recording(journal):
                cells.append(Cell(sources[journal.scope], app).load_without_sending())
        with ThreadPoolExecutor(len(experiments)) as threads:
            return list(threads.map(_call, experiments, cells, journals))


def _call(experiment: Experiment, cell: Cell, journal: Journal) -> Run:
    def finished(trace: Trace) -> bool:
        return trace.settled or len(trace.attempts) > experiment.most_attempts

    def settle() -> None:
        if problem := journal.wait(finished, seconds=experiment.seconds).problem:
            raise LabError(problem)

    journal.awaited_delay = experiment.awaited_delay
    printed = io.StringIO()
    names: dict[str, Any] = {name: getattr(crawler, name) for name in crawler.__all__}
    names |= vars(cell.module)
    names |= {"print": functools.partial(print, file=printed), "settle": settle}
    error = None
    with recording(journal), contextlib.closing(cell):
        cell.app.set_current()
        try:
            exec(compile(experiment.caller, "<caller>", "exec"), names)
        except LabError:
            raise
        except Exception as raised:
            error = describe(raised)
        trace = journal.wait(finished, seconds=experiment.seconds if experiment.settles else 0)
        return Run(experiment, with_backend(trace, cell.app), printed.getvalue(), error)
