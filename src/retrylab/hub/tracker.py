"""Note a learner's activity from inside their kernel. Away from a hub, do nothing."""

import ast
import functools
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from retrylab.course.model import Choice
from retrylab.errors import LabError
from retrylab.grading.grade import Result
from retrylab.hub import INBOX
from retrylab.hub.activity import Activity, changing_activity, choice_id
from retrylab.learner.chapter import EXERCISE, KINDS, Chapter, read_notebook
from retrylab.learner.progress import read_solved
from retrylab.learner.snapshot import syllabus_of
from retrylab.learner.state import find_copy
from retrylab.worker import wall_clock

_last_failed: dict[str, str] = {}
_last_named = ""  # the lesson of the last question, explorer or exercise in this kernel


def on_a_hub() -> bool:
    return bool(os.environ.get(INBOX))


def ran_a_cell(cell: Any = None) -> None:
    """Note the time and the lesson. This is the handler of IPython's `pre_run_cell`."""
    source = cell.raw_cell if cell else ""
    names = (name for kind in KINDS.values() for name in kind.findall(source))
    _note(next(names, ""), lambda activity, copy: None)


def voted(question: str, choice: Choice) -> None:
    """Note a vote. Only the first counts, since a later one may follow the run."""
    question = question.replace("_", "-")
    _note(question, lambda activity, copy: activity.votes.setdefault(question, choice_id(choice)))


def tried(exercise: str, code: str, result: Result) -> None:
    """Count a try at an exercise. Call this before it is recorded as solved."""

    def count(activity: Activity, copy: Path) -> None:
        # Run All repeats a solved exercise, an untouched starter, or the try that last failed.
        with suppress(LabError):
            if exercise in read_solved(copy):
                return
        if result is Result.PASSED:
            activity.failed.clear()
        elif result is Result.FAILED and _last_failed.get(exercise) != (form := _normalised(code)):
            _last_failed[exercise] = form
            if form not in _starters(exercise, copy):
                activity.failed[exercise] = activity.failed.get(exercise, 0) + 1

    _note(exercise, count)


def _note(name: str, change: Callable[[Activity, Path], object]) -> None:
    global _last_named
    _last_named = name.replace("_", "-").partition("/")[0] or _last_named
    with suppress(Exception):  # whatever it is, the lesson matters more than the page
        if on_a_hub() and (copy := find_copy(Path.cwd())):
            lesson = _last_named or _lesson_by_file_name(copy)
            with changing_activity(copy) as activity:
                activity.at = int(time.time() - wall_clock.ahead())
                activity.lesson = lesson or activity.lesson
                change(activity, copy)


@functools.cache
def _lessons(copy: Path) -> list[Chapter]:
    return syllabus_of(copy).lessons


def _normalised(code: str) -> str:
    """Reduce code to a form that comments and layout do not change."""
    try:
        return ast.dump(ast.parse(code))
    except (SyntaxError, ValueError):
        return code.strip()


def _starters(exercise: str, copy: Path) -> list[str]:
    return [
        _normalised(cell["source"].lstrip().partition("\n")[2])
        for lesson in _lessons(copy)
        if exercise in lesson.exercises
        for cell in read_notebook(lesson.path)["cells"]
        if EXERCISE.match(cell["source"])
    ]


def _lesson_by_file_name(copy: Path) -> str:
    notebook = Path(os.environ.get("JPY_SESSION_NAME", "")).name
    # JupyterLab's duplicate is NAME-Copy1.ipynb, and `retrylab fresh` keeps NAME.old-1.ipynb.
    stem = re.sub(r"(-Copy\d+|\.old-\d+)*\.ipynb$", "", notebook)
    return next((each.slug for each in _lessons(copy) if each.path.stem == stem), "")
