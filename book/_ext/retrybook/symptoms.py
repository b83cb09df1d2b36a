"""The symptom index, from what each lesson's module lists."""

import re

from retrybook.agendas import LESSONS
from retrybook.tables import table
from retrylab.learner.selection import escape_markdown, link_to
from retrylab.learner.syllabus import Syllabus


def error_texts(symptom: str) -> list[str]:
    """List what a symptom quotes from a log: exceptions and messages, but not settings."""
    quoted = re.findall("`(.+?)`", symptom)
    return [text for text in quoted if re.search(r" |[a-z][A-Z]", text) and "except " not in text]


def symptoms(syllabus: Syllabus, kind: str) -> str:
    """Tabulate the symptoms that quote an error if `kind` is "errors", and else the others."""
    rows = [
        [escape_markdown(symptom), escape_markdown(cause), link_to(chapter, LESSONS)]
        for chapter in syllabus.lessons
        for symptom, cause in chapter.lesson.symptoms.items()
        if bool(error_texts(symptom)) == (kind == "errors")
    ]
    return table(["You see", "Likely cause", "Lesson"], rows) if rows else "No lesson here has one."
