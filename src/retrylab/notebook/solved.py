"""The note under "Solved": how many exercises are done, and where to go next."""

import os
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from retrylab.draw.markup import render
from retrylab.errors import LabError
from retrylab.learner.chapter import Chapter, next_lesson
from retrylab.learner.contents import CONTENTS_PAGE
from retrylab.learner.progress import read_route, read_solved, record_solved
from retrylab.learner.snapshot import syllabus_of
from retrylab.learner.syllabus import Route, Syllabus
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
    route = read_route(copy, syllabus)
    words, lesson = way_on(route, solved, exercise)
    return render(
        "solved",
        count=route.solved_count(solved),
        words=words,
        lesson=lesson,
        offer=_offer(syllabus, route, solved),
        contents=CONTENTS_PAGE,
        href=lambda name: quote(os.path.relpath(copy / name, NOTEBOOK_FOLDER)),
        problem=update_contents_page(copy, syllabus),
    )


def way_on(route: Route, solved: set[str], exercise: str) -> tuple[str, Chapter | None]:
    """Say where to go after this exercise. Return the words, and any lesson to link to."""
    lessons = route.lessons
    at = next((n for n, lesson in enumerate(lessons) if exercise in lesson.exercises), -1)
    if at >= 0 and not solved.issuperset(lessons[at].exercises):
        return "This lesson has another one to solve.", None
    for lesson in lessons[at + 1 :]:
        if not (lesson.exercises and solved.issuperset(lesson.exercises)):
            return (
                "Next lesson:" if at >= 0 or route.is_everything else "Back to your route:",
                lesson,
            )
    if earlier := next_lesson(lessons, solved):
        return "Only earlier lessons are left. Go back to", earlier
    return route.ending, None


def _offer(syllabus: Syllabus, route: Route, solved: set[str]) -> str:
    """Return the words of a link to the routes, after the first solve and at a route's end."""
    if route.is_everything:
        return "Or choose a shorter route" if len(solved) == 1 and syllabus.routes[1:] else ""
    return "" if next_lesson(route.lessons, solved) else "Choose another route"
