"""Turn the runs of an exercise's situations into its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Run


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


def _judge(situation: Situation, run: Run) -> tuple[Result, str]:
    result, reason = Result.FAILED, situation.broken(run)
    if not reason:
        return Result.PASSED, ""
    if len(run.trace.attempts) <= situation.most_attempts:
        if run.trace.problem:
            return Result.UNCHECKED, f"{run.disturbance}: {reason}".removeprefix(": ")
        if run.timed_out:
            result, reason = Result.UNCHECKED, "The grader's own get() timed out."
    return result, f"{run.disturbance}, and {reason}" if run.disturbance else reason
