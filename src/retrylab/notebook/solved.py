"""The note under "Solved": how many exercises are done, and where to go next."""

import os
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from retrylab.draw.markup import render
from retrylab.errors import LabError
from retrylab.learner.chapter import Chapter, next_lesson, solved_count
from retrylab.learner.contents import CONTENTS_PAGE
from retrylab.learner.progress import read_solved, record_solved
from retrylab.learner.snapshot import syllabus_of
from retrylab.learner.syllabus import Syllabus
from retrylab.learner.working_copy import update_contents_page

# JupyterLab resolves a link from the notebook's folder, wherever a cell has moved to since.
NOTEBOOK_FOLDER = Path.cwd()


def save_and_report(exercise: str) -> Markup:
    """Record a solved exercise, update the contents page, and return the note."""
    try:
        if not (copy := record_solved(exercise)):
            return Markup()
    except LabError as error:
        return Markup("<b>Your progress was not saved.</b> {}").format(str(error))
    try:
        syllabus, solved = syllabus_of(copy), read_solved(copy)
    except LabError as error:
        return Markup("<b>Your progress was saved, but cannot be shown.</b> {}").format(str(error))
    words, lesson = way_on(syllabus.lessons, solved, exercise)
    return render(
        "solved",
        count=solved_count(syllabus.lessons, solved),
        words=words,
        lesson=lesson,
        contents=CONTENTS_PAGE,
        href=lambda name: quote(os.path.relpath(copy / name, NOTEBOOK_FOLDER)),
        problem=_update_page(copy, syllabus),
    )


def way_on(lessons: list[Chapter], solved: set[str], exercise: str) -> tuple[str, Chapter | None]:
    """Say where to go after this exercise. Return the words, and any lesson to link to."""
    at = next((n for n, lesson in enumerate(lessons) if exercise in lesson.exercises), -1)
    if at >= 0 and not solved.issuperset(lessons[at].exercises):
        return "This lesson has another one to solve.", None
    for lesson in lessons[at + 1 :]:
        if not (lesson.exercises and solved.issuperset(lesson.exercises)):
            return "Next lesson:", lesson
    if earlier := next_lesson(lessons, solved):
        return "Only earlier lessons are left. Go back to", earlier
    return "That is the whole course.", None


def _update_page(copy: Path, syllabus: Syllabus) -> str:
    """Update the contents page, and return why it is out of date, if it is."""
    try:
        changes = update_contents_page(copy, syllabus)
    except LabError as error:
        return str(error)
    edited = f"You have edited it. Rename `{CONTENTS_PAGE}`, and your next solve makes a new one."
    return " ".join(changes.notes or [edited] * len(changes.outdated))
