"""`crash_test(check)`: look for the run that breaks a task."""

import contextlib
import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from retrylab import limits
from retrylab.draw.crash import CrashReport, Failure
from retrylab.errors import LabError
from retrylab.record.describe import describe
from retrylab.record.recorder import recorder_or_none
from retrylab.servers.notices import notice
from retrylab.testing.crash_run import Trial
from retrylab.testing.lab import Lab
from retrylab.trace.crash import FAULTS, Place, Step

Check = Callable[[], object]
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

_STARTS_AFRESH = "Let it begin by resetting what the task changes, or by making a new order."


@contextlib.contextmanager
def _in_a_terminal(what: str, total: int) -> Iterator[Callable[[], None]]:
    counts = iter(range(1, total + 1))

    with notice() as say:
        yield lambda: say(f"crash test: {next(counts)} of {total} {what}")


show_progress: list[Progress] = [_in_a_terminal]  # a notebook adds its own, and the last is used


def crash_test(check: Check, faults: Sequence[str] = ("kill", "duplicate")) -> CrashReport:
    """Call `check` once for each step of the tasks that it sends, and for each fault.

    `check` resets what the task changes, sends it, waits for it with `get()` or `timeline()`, and
    asserts. The faults are "kill", "duplicate" and "rival".
    """
    return search(check, faults, show_progress[-1])


def search(
    check: Check, faults: Sequence[str], progress: Progress, stop_at_first: bool = False
) -> CrashReport:
    faults = list(dict.fromkeys([faults] if isinstance(faults, str) else faults))
    lab = _ready_lab(check, faults)
    name = getattr(check, "__name__", "<lambda>").replace("<lambda>", "The check")
    report = CrashReport(name, faults, {}, 0, {})
    # Twice: a check that leaves something behind would blame the first fault for it.
    for finding in ("with no fault, {}.", f"called a second time, {{}}. {_STARTS_AFRESH}"):
        usual = _try(check, Trial(lab))
        if usual.broken:
            report.undisturbed = Failure(None, None, finding.format(usual.broken), usual.timeline())
            return report
    steps = _learn_steps(usual, report)
    with progress("trials", len(steps) * len(faults)) as advance:
        for step, fault in ((step, fault) for step in steps for fault in faults):
            trial = _try(check, Trial(lab, fault, step, usual.seconds))
            advance()
            # A limit that the lab's own pause used up says nothing about the task.
            counts = trial.was_disturbed and (usual.met_a_limit or not trial.paused_past_a_limit)
            if counts:
                finding = f"{FAULTS[fault]} {step}, and {trial.broken}"
                failure = Failure(fault, step, finding, trial.timeline()) if trial.broken else None
                report.tried[step, fault] = failure
            if counts and trial.broken and stop_at_first:
                break
            after = _try(check, Trial(lab)) if trial.broken and trial.was_disturbed else trial
            if after.broken:
                finding = f"after that, with no fault, {after.broken}. {_STARTS_AFRESH}"
                report.undisturbed = Failure(None, None, finding, after.timeline())
                break
    return report


def _ready_lab(check: Check, faults: list[str]) -> Lab:
    if not callable(check) or hasattr(check, "apply_async") or inspect.iscoroutinefunction(check):
        raise LabError(
            "crash_test takes a plain function that sends a task, waits for it and asserts, not"
            f" {describe(check)}."
        )
    if not faults or not FAULTS.keys() >= set(faults):
        raise LabError(f"The faults are {', '.join(map(repr, FAULTS))}, not {faults!r}.")
    processes = 1 if faults == ["kill"] else 2
    in_a_project = f'`with real_worker(app, pool="prefork", concurrency={processes}):`'
    lab = recorder_or_none()
    if not isinstance(lab, Lab):
        raise LabError(f"crash_test needs a worker: call it inside {in_a_project}")
    if lab.trial:
        raise LabError("A crash test cannot run inside another.")
    if problem := lab.group.problem():
        raise LabError(problem)
    lab.catch_up()
    if lab.states.workers.alive != [lab.states.started.worker]:
        raise LabError("crash_test needs the first worker, alone: call `workers.reset()`.")
    if lab.states.started.processes < processes:
        in_a_notebook = f"`%%worker --concurrency {processes}`"
        raise LabError(
            f"To try {' and '.join(faults)}, crash_test needs a prefork worker with at least"
            f" {'one process' if processes == 1 else 'two processes'}: use"
            f" {in_a_project if lab.group.namespace.for_project else in_a_notebook}"
        )
    if lab.states.open_messages:  # they would take a process, and be taken for the check's
        lab.settle(seconds=2)
        _leave_nothing_running(lab)
    return lab


def _try(check: Check, trial: Trial) -> Trial:
    try:
        trial.run(check)
    finally:
        _leave_nothing_running(trial.lab)
    return trial


def _leave_nothing_running(lab: Lab) -> None:
    lab.catch_up()
    if lab.states.open_messages or lab.group.problem():
        lab.group.restart_worker()
        lab.catch_up()


def _learn_steps(usual: Trial, report: CrashReport) -> list[Step]:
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
