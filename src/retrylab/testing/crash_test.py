"""`crash_test(check)`: look for the run that breaks a task."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from retrylab import limits
from retrylab.draw.crash import CrashReport, Failure
from retrylab.errors import LabError
from retrylab.notices import notice
from retrylab.record.describe import describe
from retrylab.testing.crash_log import planned_runs
from retrylab.testing.crash_run import FIRST_PATIENCE, CrashRun
from retrylab.testing.lab import Lab, lab_or_none
from retrylab.trace import events as ev
from retrylab.trace.crash import FAULTS, KILLS, Effect, Step

Check = Callable[[], object]
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

DEFAULT_FAULTS = ("kill", "duplicate")
_STARTS_AFRESH = "Let it begin by resetting what the task changes, or by making a new order."
_TRIES = 4  # of one run, until it counts
PROBE_SECONDS = 3  # for which each wait is drawn out once, to see whether the copy gives it up

# Why a run was not tried, and what to do about it.
_TOO_MANY = (
    "the limit is {} runs. Give the check a smaller case, such as three items for a loop, or"
    " raise `max_runs`"
)
_AFTER_A_FAILURE = "the test was cut short, since a run had failed"
_MISSED = "the task did not come to that step again. Make it take the same path in every run"
_TIME_LIMIT = "the pause used up the task's time limit. Raise the limit for this test"
_SLOW = (
    "the copy neither ended nor was shown to be waiting for the first attempt. Make the task"
    " quicker for this test"
)
_NO_PROCESS = "other tasks left no process for the copy. Raise the worker's concurrency"


@contextlib.contextmanager
def _in_a_terminal(what: str, total: int) -> Iterator[Callable[[], None]]:
    counts = iter(range(1, total + 1))

    with notice() as say:
        yield lambda: say(f"crash test: {next(counts)} of {total} {what}")


show_progress: list[Progress] = [_in_a_terminal]  # a notebook adds its own, and the last is used


def crash_test(
    check: Check, faults: Sequence[str] = DEFAULT_FAULTS, *, max_runs: int = limits.CRASH_RUNS
) -> CrashReport:
    """Call `check` once for each fault and each step between two effects of the tasks it sends.

    `check` resets what the task changes, sends it, waits for it with `get()` or `timeline()`, and
    asserts. The faults are "kill", "kill-worker", "duplicate" and "rival". The report is true only
    if every run was tried and held.
    """
    if not (lab := lab_or_none()):
        raise LabError(
            "crash_test needs a worker: call it inside"
            ' `with real_worker(app, pool="prefork", concurrency=2):`'
        )
    return search(lab, check, faults, max_runs=max_runs)


def search(
    lab: Lab,
    check: Check,
    faults: Sequence[str],
    progress: Progress | None = None,
    stop_at_first: bool = False,
    max_runs: int = limits.CRASH_RUNS,
) -> CrashReport:
    """Run a crash test in this lab."""
    faults = list(dict.fromkeys([faults] if isinstance(faults, str) else faults))
    if not (isinstance(max_runs, int) and max_runs > 0):
        raise LabError(f"`max_runs` is a whole number above 0, not {max_runs!r}.")
    _prepare(lab, check, faults)
    test = _Search(lab, check, faults)
    if test.learn_steps():
        total = min(len(test.report.planned), max_runs)
        with (progress or show_progress[-1])("runs", total) as advance:
            test.try_each(advance, stop_at_first, max_runs)
    lab.reported_messages = len(lab.states.messages)
    return test.report


class _Search:
    def __init__(self, lab: Lab, check: Check, faults: list[str]) -> None:
        self._lab, self._check = lab, check
        name = getattr(check, "__name__", "<lambda>").replace("<lambda>", "The check")
        self.report = CrashReport(name, faults)
        self._usual = CrashRun(lab)
        self._steps: dict[Step, Effect] = {}
        self._written: set[str] = set()
        self._patience: dict[str, float] = {}
        self._probing: dict[str, float] = {}  # longer patience, until a copy has sat it out

    def learn_steps(self) -> bool:
        """Run the check with no fault, plan the runs, and say whether it held."""
        # Twice: a check that leaves something behind would blame the first fault for it.
        for finding in ("with no fault, {}.", f"called a second time, {{}}. {_STARTS_AFRESH}"):
            self._usual = usual = self._run(CrashRun(self._lab))
            if not self._holds_undisturbed(usual, finding):
                return False
            _refuse_if_unfit(usual, self.report)
            # Some effects come only in a new process, such as the one that fills a cache.
            steps = usual.log.steps()
            calls = {step.call for step in steps}
            self._steps = {s: e for s, e in self._steps.items() if s.call not in calls} | steps
            for file, number, text in usual.log.sources():
                self.report.sources.setdefault(file, {})[number] = text
        self._plan()
        return True

    def _plan(self) -> None:
        self.report.planned = planned_runs(self._steps, self.report.faults, self._written)

    def try_each(self, advance: Callable[[], None], stop_at_first: bool, max_runs: int) -> None:
        report, total = self.report, min(len(self.report.planned), max_runs)
        while left := report.left:
            step, fault = min(left, key=lambda run: run[0].visit)  # each effect once, then loops
            done = len(report.planned) - len(left)
            is_enough = stop_at_first or report.undisturbed or step.visit > limits.CRASH_VISITS
            if report.failures and is_enough:
                report.untried |= dict.fromkeys(left, _AFTER_A_FAILURE)
            elif done >= max_runs:
                report.untried |= dict.fromkeys(left, _TOO_MANY.format(max_runs))
            else:
                self._try(step, fault, stop_at_first)
                self._plan()  # a copy may have written something that the first attempt reads
                if done < total:
                    advance()

    def _try(self, step: Step, fault: str, stop_at_first: bool) -> None:
        """Make one run, again if need be, and put its outcome in the report."""
        afterwards = f"after that, with no fault, {{}}. {_STARTS_AFRESH}"
        doubts: list[str] = []
        while len(doubts) < _TRIES and doubts.count(_TIME_LIMIT) < 2:
            if doubts[-2:] == [_MISSED, _MISSED]:
                self._lab.workers.restart()  # for a step that only a new process takes
            patience = self._patience | self._probing
            run = self._run(CrashRun(self._lab, fault, step, self._usual.seconds, patience))
            if doubt := self._doubt_about(run):
                doubts.append(doubt)
                if run.was_disturbed or self._holds_undisturbed(run, afterwards):
                    continue
                break
            self.report.tried[step, fault] = None
            if run.broken:
                finding = f"{FAULTS[fault]} {step}, and {run.broken}"
                failure = Failure(fault, step, finding, run.timeline(), run.broken, run.cause)
                self.report.tried[step, fault] = failure
                if not stop_at_first:
                    self._holds_undisturbed(self._run(CrashRun(self._lab)), afterwards)
            elif not stop_at_first and step.visit == 1:
                self.report.held[step, fault] = run.timeline()
            return
        self.report.untried[step, fault] = doubts[-1]

    def _doubt_about(self, run: CrashRun) -> str | None:
        """Return why a run says nothing about its step, if it does not."""
        if not run.was_disturbed:
            return _MISSED
        is_too_long = run.paused_past_a_limit and not self._usual.met_a_limit
        if self._probing and (is_too_long or run.timed_out):
            self._probing.clear()
            return _SLOW
        if is_too_long:
            return _TIME_LIMIT
        if run.gave_up and (run.timed_out or not run.broken):
            return _SLOW
        if run.broken or not run.waits:
            return None
        if not run.copy_had_started:
            return _NO_PROCESS
        # A slow call takes as long as it takes. One that waits for the first attempt lasts longer
        # when the pause does, and ends when that attempt lets go.
        outlasted = all(call.name in self._patience for call in run.waits)
        is_blocked = outlasted and run.waits_ended_with_the_first
        for call in run.waits:
            self._probing.pop(call.name, None)
            if not is_blocked:
                seconds = 1.5 * (call.times[-1] - call.times[0]) + FIRST_PATIENCE
                if call.name not in self._patience:
                    self._probing[call.name] = max(seconds, PROBE_SECONDS)
                self._patience[call.name] = seconds
        return None if is_blocked else _SLOW

    def _holds_undisturbed(self, run: CrashRun, finding: str) -> bool:
        if run.broken:
            self.report.undisturbed = Failure(
                None, None, finding.format(run.broken), run.timeline()
            )
        return not run.broken

    def _run(self, run: CrashRun) -> CrashRun:
        try:
            run.run(self._check)
        finally:
            _leave_nothing_running(self._lab)
        self._written |= run.log.written()
        return run


def _prepare(lab: Lab, check: Check, faults: list[str]) -> None:
    """Refuse a crash test that cannot run, and leave the worker idle for one that can."""
    if not callable(check) or hasattr(check, "apply_async") or inspect.iscoroutinefunction(check):
        raise LabError(
            "crash_test takes a plain function that sends a task, waits for it and asserts, not"
            f" {describe(check)}."
        )
    if not faults or not FAULTS.keys() >= set(faults):
        raise LabError(f"The faults are {', '.join(map(repr, FAULTS))}, not {faults!r}.")
    processes = 1 if set(faults) <= set(KILLS) else 2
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


def _leave_nothing_running(lab: Lab) -> None:
    lab.reader.catch_up()
    if lab.states.open_messages or lab.workers.problem():
        lab.workers.restart()
        lab.reader.catch_up()


def _refuse_if_unfit(usual: CrashRun, report: CrashReport) -> None:
    if not usual.trace.attempts:
        raise LabError(f"{report.name} ran no task on the worker: send one with `delay()`.")
    if not usual.waited:
        raise LabError(
            f"{report.name} must wait for its task with `get()` or `timeline()`, which in a crash"
            " test return only once every copy has ended."
        )
    if not usual.log.steps():
        raise LabError("No line of your own code ran in the task, so there is no step to try.")
    lab = usual.lab
    on_redis = not all(each.from_rabbitmq for each in usual.trace.of(ev.Received))
    if "kill-worker" in report.faults and on_redis and not lab.namespace.settings.skips_delays:
        raise LabError(
            "On Redis, a killed worker's messages come back after the visibility timeout, which"
            " the lab has to skip: give `%%worker` the option `--skip-delays`, or leave out"
            " `real_worker`'s `skip_delays=False`."
        )
