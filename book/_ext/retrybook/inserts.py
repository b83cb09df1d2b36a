"""Markdown that is written at build time, in place of `<!-- insert: name argument -->`.

Text between that and an `<!-- end of insert -->` is replaced too. It is for readers of the file.
"""

import re
from collections.abc import Callable

from sphinx.application import Sphinx

from retrybook import commands, quiz, welcome
from retrybook.agendas import LESSONS, agendas
from retrybook.syllabus import course_of
from retrybook.symptoms import symptoms
from retrylab.learner.chapter import Chapter
from retrylab.learner.selection import escape_markdown, unlink_left_out
from retrylab.learner.syllabus import Syllabus

MARKER = re.compile(
    r"^<!-- insert: (.+) -->$(?:(?s:(?!<!--).)*^<!-- end of insert -->$)?", re.MULTILINE
)


def expand(app: Sphinx, docname: str, source: list[str]) -> None:
    def written(marker: re.Match[str]) -> str:
        name, *arguments = marker[1].split()
        return INSERTS[name](syllabus, *arguments)

    if docname.startswith("book/"):
        syllabus = course_of(app)
        page = commands.with_address(unlink_left_out(source[0], syllabus), syllabus)
        source[0] = MARKER.sub(written, page)


def facilitator_notes(syllabus: Syllabus) -> str:
    jumps = (f"[{c.number or escape_markdown(c.title)}](#notes-{c.slug})" for c in syllabus.lessons)
    return "\n".join([f"Go to lesson {' · '.join(jumps)}\n", *map(_notes, syllabus.lessons)])


def _notes(chapter: Chapter) -> str:
    lesson = chapter.lesson
    notes = {
        "Show live": lesson.show_live,
        "Wrong predictions": lesson.wrong_predictions,
        "Discuss": lesson.discuss,
        "Cut when late": lesson.cut_when_late,
    }
    heading = escape_markdown(f"{chapter.number}. {chapter.title}".removeprefix(". "))
    return (
        f"(notes-{chapter.slug})=\n## {heading}\n\n"
        f"About {lesson.minutes} minutes. [Open the lesson]({LESSONS}{chapter.path.name}).\n\n"
    ) + "".join(f"{label}\n: {escape_markdown(text)}\n\n" for label, text in notes.items() if text)


INSERTS: dict[str, Callable[..., str]] = {
    "title": welcome.title,
    "way-in": welcome.way_in,
    "example": welcome.example,
    "routes": welcome.routes,
    "parts": welcome.parts,
    "quiz": quiz.questions,
    "quiz-limits": quiz.limits,
    "start": commands.start,
    "for-an-edition": commands.for_an_edition,
    "invitation": commands.invitation,
    "agendas": agendas,
    "facilitator-notes": facilitator_notes,
    "symptoms": symptoms,
}
