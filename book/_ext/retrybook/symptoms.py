"""The symptom index, from what each lesson's module lists."""

import re

from retrybook.agendas import LESSONS
from retrybook.tables import table
from retrylab.learner.selection import as_text, link_to
from retrylab.learner.syllabus import Syllabus


def error_texts(symptom: str) -> list[str]:
    """What a symptom quotes from a log: an exception's name or a message, but not a setting."""
    quoted = re.findall("`(.+?)`", symptom)
    return [text for text in quoted if re.search(r" |[a-z][A-Z]", text) and "except " not in text]


def symptoms(syllabus: Syllabus, kind: str) -> str:
    """Those that quote an error, or the others."""
    rows = [
        [as_text(symptom), as_text(cause), link_to(chapter, LESSONS)]
        for chapter in syllabus.lessons
        for symptom, cause in chapter.lesson.symptoms.items()
        if bool(error_texts(symptom)) == (kind == "errors")
    ]
    return table(["You see", "Likely cause", "Lesson"], rows) if rows else "No lesson here has one."
