"""Turn the runs of an exercise's situations into its verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from retrylab.grading.caller import Reason
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Run
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace


class Result(Enum):
    FAILED = "failed"
    UNCHECKED = "could not check"
    PASSED = "passed"


@dataclass(frozen=True)
class Case:
    """The result of one situation."""

    situation: str
    result: Result
    reason: str = ""
    run: Run | None = None

    @property
    def trace(self) -> Trace | None:
        """The trace of the orders that broke the promise, if the reason names any, or the run's."""
        if not self.run:
            return None
        trace, named = self.run.trace, self.reason
        orders = [
            task_id
            for task_id, sent in trace.tasks.items()
            if isinstance(named, Reason)
            and sent.strand == ev.CALLER
            and named.task_ids & trace.states.family([task_id])
        ]
        return trace.about(orders) if orders else trace


@dataclass(frozen=True)
class Verdict:
    cases: Sequence[Case]

    @property
    def result(self) -> Result:
        """The worst result of any case."""
        return next(result for result in Result if any(c.result is result for c in self.cases))


def grade(exercise: Exercise, runs: Sequence[Run]) -> Verdict:
    pairs = zip(exercise.situations, runs, strict=True)
    return Verdict([Case(situation.name, *_judge(situation, run), run) for situation, run in pairs])


def sentence(reason: object) -> str:
    """Give a reason a full stop, and a capital unless it begins with a name from the code."""
    text = re.sub(r"^[a-z]+(?=,? |$)", lambda word: word[0].capitalize(), str(reason).strip())
    return text if text.endswith((".", "?", "!")) else f"{text}."


def _judge(situation: Situation, run: Run) -> tuple[Result, str]:
    result, reason = Result.FAILED, situation.broken(run)
    if not reason:
        return Result.PASSED, ""
    if len(run.trace.attempts) <= situation.most_attempts:
        if run.trace.problem:
            return Result.UNCHECKED, f"{run.disturbance}: {reason}".removeprefix(": ")
        if run.timed_out:
            result, reason = Result.UNCHECKED, "The grader's own get() timed out."
    # A plain text names no tasks, so all of a crash test's run is drawn, with its copy or rival.
    return result, f"{run.disturbance}. {sentence(reason)}" if run.disturbance else reason
