"""Try an exercise's grader on answers whose verdict is known, in the lesson's own kernel."""

import ast
import importlib.util
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retrylab.errors import CellError, LabError
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result
from retrylab.learner.chapter import EXERCISE, uses
from retrylab.notebook import lookup
from retrylab.team.cells import magic_body, shown_solution
from retrylab.team.shape import WRONG

RIGHT = "right_*.py"


@dataclass(frozen=True)
class Trial:
    exercise: str
    what: str  # as the subject of a sentence
    code: str
    expected: Result
    reason: str = ""  # part of why it must fail

    @property
    def cell(self) -> str:
        """Its output is `[finding]`, as JSON."""
        return (
            "from retrylab.team.trials import Result, Trial\n"
            f"_trial = Trial({self.exercise!r}, {self.what!r}, {self.code!r},"
            f" Result({self.expected.value!r}), {self.reason!r})\n"
            "display({'application/json': [_trial.finding()]}, raw=True)"
        )

    def finding(self) -> str:
        """Empty if the grader gives the expected verdict."""
        try:
            with lookup.naming_faults_of_modules():
                verdict = check(lookup.find(self.exercise, Exercise), self.code)
        except CellError as error:
            return f"{self.what} does not load: {str(error).strip().splitlines()[-1]}"
        except LabError as error:
            return f"{self.what} cannot be graded: {error}"
        broken = [case for case in verdict.cases if case.reason]
        if odd := next((case for case in broken if not isinstance(case.reason, str)), None):
            return (
                f"In {self.exercise}, a promise of {odd.situation!r} returns {odd.reason!r}. "
                "It must return None if it was kept, and a sentence if it was broken."
            )
        reasons = "; ".join(f"{case.situation}: {case.reason}".rstrip(".") for case in broken)
        if verdict.result is Result.UNCHECKED:
            return f"{self.what} gets no verdict. {reasons}."
        if verdict.result is Result.PASSED is not self.expected:
            return f"{self.what} passes, so no promise catches its fault."
        if verdict.result is not self.expected:
            return f"{self.what} fails. {reasons}."
        if self.reason.rstrip(".") not in reasons:
            return f"{self.what} fails, but not with {self.reason!r}. {reasons}."
        return ""


def trials(cells: list[Any], repairs: Path) -> Iterator[Trial]:
    for name, index in uses(cells, EXERCISE).items():
        yield Trial(name, f"The starter of {name}", magic_body(cells[index]), Result.FAILED)
        solution = shown_solution(cells, index) or ""
        yield Trial(name, f"The solution of {name}", solution, Result.PASSED)
        for pattern, expected in ((RIGHT, Result.PASSED), (WRONG, Result.FAILED)):
            for path in sorted((repairs / name).glob(pattern)):
                what = str(path.relative_to(repairs.parent))
                try:
                    code = importlib.util.decode_source(path.read_bytes())
                except (OSError, SyntaxError, ValueError) as error:
                    raise LabError(f"Cannot read {what} ({error}).") from error
                yield Trial(name, what, code, expected, stated_reason(code))


def stated_reason(repair: str) -> str:
    """What follows "Breaks:" on the first line of its docstring."""
    with suppress(SyntaxError, ValueError):
        if stated := re.match(r"Breaks: +(\S.*)", ast.get_docstring(ast.parse(repair)) or ""):
            return stated[1].rstrip()
    return ""
