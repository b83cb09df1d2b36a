"""`crash_test(check)`: look for the run that breaks a task."""

import contextlib
import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from retrylab import limits
from retrylab.draw.crash import CrashReport, Failure
from retrylab.errors import LabError
from retrylab.notices import notice
from retrylab.record.describe import describe
from retrylab.testing.crash_run import CrashRun
from retrylab.testing.lab import Lab, lab_or_none
from retrylab.trace.crash import FAULTS, Place, Step

Check = Callable[[], object]
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

DEFAULT_FAULTS = ("kill", "duplicate")
_STARTS_AFRESH = "Let it begin by resetting what the task changes, or by making a new order."


@contextlib.contextmanager
def _in_a_terminal(what: str, total: int) -> Iterator[Callable[[], None]]:
    counts = iter(range(1, total + 1))

    with notice() as say:
        yield lambda: say(f"crash test: {next(counts)} of {total} {what}")


show_progress: list[Progress] = [_in_a_terminal]  # a notebook adds its own, and the last is used


def crash_test(check: Check, faults: Sequence[str] = DEFAULT_FAULTS) -> CrashReport:
    """Call `check` once for each step of the tasks that it sends, and for each fault.

    `check` resets what the task changes, sends it, waits for it with `get()` or `timeline()`, and
    asserts. The faults are "kill", "duplicate" and "rival".
    """
    if not (lab := lab_or_none()):
        raise LabError(
            "crash_test needs a worker: call it inside"
            ' `with real_worker(app, pool="prefork", concurrency=2):`'
        )
    return search(lab, check, faults)


def search(
    lab: Lab,
    check: Check,
    faults: Sequence[str],
    progress: Progress | None = None,
    stop_at_first: bool = False,
) -> CrashReport:
    """Run a crash test in this lab."""
    faults = list(dict.fromkeys([faults] if isinstance(faults, str) else faults))
    _prepare(lab, check, faults)
    name = getattr(check, "__name__", "<lambda>").replace("<lambda>", "The check")
    report = CrashReport(name, faults, {}, 0, {})
    # Twice: a check that leaves something behind would blame the first fault for it.
    for finding in ("with no fault, {}.", f"called a second time, {{}}. {_STARTS_AFRESH}"):
        usual = _try(check, CrashRun(lab))
        if usual.broken:
            report.undisturbed = Failure(None, None, finding.format(usual.broken), usual.timeline())
            return report
    steps = _learn_steps(usual, report)
    with (progress or show_progress[-1])("runs", len(steps) * len(faults)) as advance:
        for step, fault in ((step, fault) for step in steps for fault in faults):
            run = _try(check, CrashRun(lab, fault, step, usual.seconds))
            advance()
            # A limit that the lab's own pause used up says nothing about the task.
            counts = run.was_disturbed and (usual.met_a_limit or not run.paused_past_a_limit)
            if counts:
                finding = f"{FAULTS[fault]} {step}, and {run.broken}"
                failure = Failure(fault, step, finding, run.timeline()) if run.broken else None
                report.tried[step, fault] = failure
            if counts and run.broken and stop_at_first:
                break
            after = _try(check, CrashRun(lab)) if run.broken and run.was_disturbed else run
            if after.broken:
                finding = f"after that, with no fault, {after.broken}. {_STARTS_AFRESH}"
                report.undisturbed = Failure(None, None, finding, after.timeline())
                break
    return report


def _prepare(lab: Lab, check: Check, faults: list[str]) -> None:
    """Refuse a crash test that cannot run, and leave the worker idle for one that can."""
    if not callable(check) or hasattr(check, "apply_async") or inspect.iscoroutinefunction(check):
        raise LabError(
            "crash_test takes a plain function that sends a task, waits for it and asserts, not"
            f" {describe(check)}."
        )
    if not faults or not FAULTS.keys() >= set(faults):
        raise LabError(f"The faults are {', '.join(map(repr, FAULTS))}, not {faults!r}.")
    processes = 1 if faults == ["kill"] else 2
    if lab.crash_run:
        raise LabError("A crash test cannot run inside another.")
    if problem := lab.workers.problem():
        raise LabError(problem)
    lab.reader.catch_up()
    if lab.states.workers.alive != [lab.states.started.worker]:
        raise LabError("crash_test needs the first worker, alone: call `workers.reset()`.")
    if lab.states.started.processes < processes:
        raise LabError(
            f"To try {' and '.join(faults)}, crash_test needs a prefork worker with at least"
            f" {'one process' if processes == 1 else 'two processes'}: use"
            f" {lab.how_to_get_processes.format(processes)}"
        )
    if lab.states.open_messages:  # they would take a process, and be taken for the check's
        lab.settle(seconds=2)
        _leave_nothing_running(lab)


def _try(check: Check, run: CrashRun) -> CrashRun:
    try:
        run.run(check)
    finally:
        _leave_nothing_running(run.lab)
    return run


def _leave_nothing_running(lab: Lab) -> None:
    lab.reader.catch_up()
    if lab.states.open_messages or lab.workers.problem():
        lab.workers.restart()
        lab.reader.catch_up()


def _learn_steps(usual: CrashRun, report: CrashReport) -> list[Step]:
    if not usual.trace.attempts:
        raise LabError(f"{report.name} ran no task on the worker: send one with `delay()`.")
    if not usual.waited:
        raise LabError(
            f"{report.name} must wait for its task with `get()` or `timeline()`, which in a crash"
            " test return only once every copy has ended."
        )
    steps, visits = [], Counter[Place]()
    sources: dict[str, dict[int, str]] = defaultdict(dict)
    for taken, count, functions in usual.learnt():
        report.steps += count
        for here, before, what in taken:
            visits[place := Place(*here)] += 1
            steps.append(Step(place, before and Place(*before), visits[place], what))
        for file, lines in functions.items():
            sources[file] |= {int(number): text for number, text in lines.items()}
    if not steps:
        raise LabError("No line of your own code ran in the task, so there is no step to try.")
    report.sources = sources
    # Every line once, before any line twice.
    chosen = sorted(steps, key=lambda step: step.visit)[: limits.CRASH_STEPS]
    return [step for step in steps if step in chosen and step.visit <= limits.CRASH_VISITS]
