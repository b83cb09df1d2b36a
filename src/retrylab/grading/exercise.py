"""An exercise's situations. Its starter, hints and shown solution are in its notebook."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from retrylab.grading.caller import NOTHING_SENT, Caller, Reason, reason_from
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.fields import expect, expect_texts, is_count, is_function, is_list, is_text
from retrylab.trace import events as ev
from retrylab.worker.options import SKIP_DELAYS

# Says how it was broken by returning a reason, or by raising `BrokenPromise`.
Promise = Callable[[Run], str | None]

_STUCK = "a task should not wait or loop, but one held its process until a time limit ended it"


def _first_broken(promises: Sequence[Promise], run: Run) -> str | None:
    return next(filter(None, (reason_from(promise, run) for promise in promises)), None)


@dataclass(frozen=True)
class Situation:
    """One test of the learner's cell, on a worker of its own."""

    name: str
    # Sends the tasks. Text is run as an Experiment's is. A function can also report a broken
    # promise, in the way that a promise does, and its reason comes after those of `promises`.
    caller: str | Callable[[Caller], str | None]
    promises: Sequence[Promise]  # the first one broken is reported
    options: str = ""
    most_attempts: int = 8  # any more is a retry storm
    faults: tuple[str, ...] = ()  # the promises must hold with each of these, at every step
    expects_a_task: bool = True
    # The site answers at once, so an attempt that lasts this long sleeps, loops or is deadlocked.
    # Without a limit the run would never settle, and there would be no verdict.
    time_limit: float | None = 5
    # Promises that are judged even on a run that was cut short, to say why it would not end.
    causes: Sequence[Promise] = ()

    def __post_init__(self) -> None:
        expect_texts(self, "name", "options")
        # A method of a text, such as a `format` that was never called, is a mistake.
        is_caller = is_function(self.caller) and not inspect.isbuiltin(self.caller)
        expect(self, "caller", is_caller or is_text(self.caller), "one text, or a function")
        are_promises = is_list(self.promises, is_function)
        expect(self, "promises", are_promises, "a list of functions that take the run")
        expect(self, "most_attempts", is_count(self.most_attempts), "a whole number")
        is_limit = isinstance(self.time_limit, int | float | None)
        expect(self, "time_limit", is_limit, "a number of seconds, or None")

    def experiment(self, code: str) -> Experiment:
        """Return the experiment that runs this cell in this situation."""
        caller = self.caller
        text = caller if isinstance(caller, str) else ""
        processes = "--concurrency 2" if self.faults else ""
        limit = f"--time-limit {self.time_limit}" if self.time_limit else ""
        return Experiment(
            code,
            text,
            f"{SKIP_DELAYS} {processes} {limit} {self.options}",
            most_attempts=self.most_attempts,
            faults=self.faults,
            broken=self.broken,
            function=(lambda names: reason_from(caller, Caller(names)))
            if callable(caller)
            else None,
        )

    def broken(self, run: Run) -> str | None:
        """Return the first thing that is wrong with this run, or None."""
        stuck = [
            attempt.message.task_id
            for attempt in run.trace.deliveries.values()
            if any(event.kind == "hard limit" for event in attempt.of(ev.Intervened))
        ]
        if self.time_limit and stuck:
            return Reason(_STUCK, stuck[:1])
        if cause := _first_broken(self.causes, run):
            return cause
        if len(run.trace.attempts) > self.most_attempts:
            reason = f"the task should stop, but it was still going after {self.most_attempts}"
            return Reason(f"{reason} attempts", (sent.task_id for sent in run.trace.unfinished))
        if run.trace.problem:
            return run.trace.problem
        if run.error:
            return run.broken_promise or f"calling your code should work, but it raised {run.error}"
        if self.expects_a_task and not run.trace.tasks:
            return NOTHING_SENT
        return _first_broken(self.promises, run) or run.broken_promise


@dataclass(frozen=True)
class Exercise:
    situations: Sequence[Situation]

    def __post_init__(self) -> None:
        are_situations = is_list(self.situations, lambda each: isinstance(each, Situation), 1)
        expect(self, "situations", are_situations, "a list of one or more `Situation`")
