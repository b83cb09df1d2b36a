"""Test a grader on answers whose verdict is known: the starter, the solution and the repairs.

An exercise's repairs are the files in `repairs/LESSON/EXERCISE/`, beside `course.toml`.
"""

import ast
import importlib.util
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from retrylab.errors import CellError, LabError
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result, Verdict
from retrylab.learner.chapter import EXERCISE, uses
from retrylab.learner.files import read_file
from retrylab.notebook import lookup
from retrylab.team.cells import magic_body, shown_solution

USED = STARTER, RIGHT, WRONG, REVIEW = "starter.txt", "right_*.py", "wrong_*.py", "review.txt"
STATED = re.compile(r"\ABreaks: +(\S.*)(?:\nSituation: +(\S.*))?")


@dataclass(frozen=True)
class Answer:
    """The body of an `%%exercise` cell, and the verdict that it must get."""

    exercise: str
    name: str  # "starter", "solution", or a repair's file name
    code: str
    passes: bool
    breaks: str = ""  # words that the verdict must have
    situation: str = ""  # the only one to run, or empty for all

    def __str__(self) -> str:
        is_file = self.name.endswith(".py")
        path = f"repairs/{self.exercise}/{self.name}"
        return path if is_file else f"The {self.name} of {self.exercise}"

    @property
    def explanation(self) -> str:
        """Its docstring, less the lines that state its verdict."""
        return " ".join(STATED.sub("", _docstring(self.code)).split())

    def problem(self) -> str:
        """Grade it on a worker, and say how the verdict is wrong. Empty if it is right."""
        try:
            self.verdict()
        except LabError as error:
            return str(error)
        return ""

    def verdict(self) -> Verdict:
        """Grade it on a worker. Raise `LabError` if the verdict is not the one that it must get."""
        try:
            with lookup.reporting_module_errors():
                verdict = check(self._exercise(), self.code)
        except CellError as error:
            last_line = str(error).strip().splitlines()[-1]
            raise LabError(f"{self} does not load: {last_line}") from error
        except LabError as error:
            raise LabError(f"{self} cannot be graded: {error}") from error
        if problem := self._compare(verdict):
            raise LabError(problem)
        return verdict

    def _exercise(self) -> Exercise:
        exercise = lookup.find(self.exercise, Exercise)
        if not self.situation:
            return exercise
        if not (chosen := [each for each in exercise.situations if each.name == self.situation]):
            names = ", ".join(repr(each.name) for each in exercise.situations)
            raise LabError(f"there is no situation {self.situation!r}; the exercise has {names}.")
        return replace(exercise, situations=chosen)

    def _compare(self, verdict: Verdict) -> str:
        broken = [case for case in verdict.cases if case.reason]
        if odd := next((case for case in broken if not isinstance(case.reason, str)), None):
            return (
                f"In {self.exercise}, a promise of {odd.situation!r} returns {odd.reason!r}. "
                "It must return None if it was kept, and a sentence if it was broken."
            )
        reasons = "; ".join(f"{case.situation}: {case.reason}".rstrip(".") for case in broken)
        if verdict.result is Result.UNCHECKED:
            return f"{self} gets no verdict. {reasons}."
        if verdict.result is Result.PASSED and not self.passes:
            where = f" in {self.situation!r}" if self.situation else ""
            return f"{self} passes{where}, so no promise catches its fault."
        if verdict.result is Result.FAILED and self.passes:
            return f"{self} fails. {reasons}."
        if self.breaks.rstrip(".").lower() not in reasons.lower():  # a verdict adds capitals
            return f"{self} fails, but not with {self.breaks!r}. {reasons}."
        return ""


def answers(cells: list[Any], repairs: Path) -> Iterator[Answer]:
    """List the starter, the solution and the repairs of each exercise in a notebook."""
    for exercise, index in uses(cells, EXERCISE).items():
        folder = repairs / exercise
        note = read_text(folder / STARTER) if (folder / STARTER).exists() else ""
        yield _failing(exercise, "starter", magic_body(cells[index]), note)
        yield Answer(exercise, "solution", shown_solution(cells, index) or "", passes=True)
        for path in sorted(folder.glob(RIGHT)):
            yield Answer(exercise, path.name, read_text(path), passes=True)
        for path in sorted(folder.glob(WRONG)):
            code = read_text(path)
            yield _failing(exercise, path.name, code, _docstring(code))


def unused_files(repairs: Path, exercises: Iterable[str]) -> Iterator[str]:
    """Report each file that looks like a repair, and that `answers` does not read."""
    used = {path for name in exercises for each in USED for path in (repairs / name).glob(each)}
    for path in sorted({*repairs.rglob("*.py"), *repairs.rglob("*.txt")} - used):
        yield (
            f"{path.relative_to(repairs.parent)} is not tried: a file in repairs/LESSON/EXERCISE/ "
            f"is named {STARTER}, {REVIEW}, {RIGHT} or {WRONG}."
        )


def _failing(exercise: str, name: str, code: str, note: str) -> Answer:
    stated = STATED.match(note)
    breaks, situation = stated.groups("") if stated else ("", "")
    return Answer(exercise, name, code, False, breaks.rstrip(), situation.rstrip())


def read_text(path: Path) -> str:
    try:
        return importlib.util.decode_source(read_file(path))
    except (SyntaxError, ValueError) as error:
        raise LabError(f"Cannot read {path} ({error}); save it in UTF-8.") from error


def _docstring(code: str) -> str:
    with suppress(SyntaxError, ValueError):
        return ast.get_docstring(ast.parse(code)) or ""
    return ""
