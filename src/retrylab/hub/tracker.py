"""Notes a learner's activity from inside their kernel. Away from a hub, it does nothing."""

import functools
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from retrylab.errors import LabError
from retrylab.grading.grade import Result
from retrylab.hub import INBOX
from retrylab.hub.activity import Activity, changing_activity
from retrylab.learner.chapter import EXERCISE, Chapter, read_notebook
from retrylab.learner.progress import find_copy, read_solved
from retrylab.learner.snapshot import syllabus_of

_last_failed: dict[str, tuple[str, ...]] = {}


def on_a_hub() -> bool:
    return bool(os.environ.get(INBOX))


def ran_a_cell(_: object = None) -> None:
    _note("", lambda activity, copy: None)


def voted(question: str, choice: int) -> None:
    """Only the first choice counts, because it shows the reply."""
    question = question.replace("_", "-")
    _note(question, lambda activity, copy: activity.votes.setdefault(question, choice))


def tried(exercise: str, code: str, result: Result) -> None:
    """Call this before the exercise is recorded as solved."""
    words = tuple(code.split())

    def count(activity: Activity, copy: Path) -> None:
        # Run All repeats a solved exercise, an untouched starter, or the try that last failed.
        with suppress(LabError):
            if exercise in read_solved(copy):
                return
        if result is Result.PASSED:
            activity.failed.clear()
        elif result is Result.FAILED and _last_failed.get(exercise) != words:
            _last_failed[exercise] = words
            if words not in _starters(exercise, copy):
                activity.failed[exercise] = activity.failed.get(exercise, 0) + 1

    _note(exercise, count)


def _note(name: str, change: Callable[[Activity, Path], object]) -> None:
    with suppress(Exception):  # whatever it is, the lesson matters more than the page
        if on_a_hub() and (copy := find_copy(Path.cwd())):
            chapter = _chapter_in_use(name, _lessons(copy))
            with changing_activity(copy) as activity:
                activity.at = int(time.time())
                activity.lesson = chapter.slug if chapter else activity.lesson
                change(activity, copy)


@functools.cache
def _lessons(copy: Path) -> list[Chapter]:
    return syllabus_of(copy).lessons


def _starters(exercise: str, copy: Path) -> list[tuple[str, ...]]:
    """The words of the cell as the course has it, without its first line."""
    return [
        tuple(cell["source"].lstrip().partition("\n")[2].split())
        for lesson in _lessons(copy)
        if exercise in lesson.exercises
        for cell in read_notebook(lesson.path)["cells"]
        if EXERCISE.match(cell["source"])
    ]


def _chapter_in_use(name: str, lessons: list[Chapter]) -> Chapter | None:
    """By the notebook's name, or else by the question or exercise that it names."""
    notebook = Path(os.environ.get("JPY_SESSION_NAME", "")).name
    # JupyterLab's duplicate is NAME-Copy1.ipynb, and `retrylab fresh` keeps NAME.old-1.ipynb.
    stem = re.sub(r"(-Copy\d+|\.old-\d+)*\.ipynb$", "", notebook)
    found = [each for each in lessons if each.path.stem == stem]
    found += [each for each in lessons if name in each.exercises + each.questions]
    return found[0] if found else None
