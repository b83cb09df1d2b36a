"""The symptom index, from what each lesson's module lists."""

import re

from retrybook.agendas import LESSONS
from retrybook.tables import table
from retrylab.learner.chapter import Chapter
from retrylab.learner.selection import escape_markdown, link_to
from retrylab.learner.syllabus import Syllabus
from retrylab.learner.symptoms import Symptom, symptoms_of


def error_texts(symptom: str) -> list[str]:
    """List what a symptom quotes from a log: exceptions and messages, but not settings."""
    quoted = re.findall("`(.+?)`", symptom)
    return [text for text in quoted if re.search(r" |[a-z][A-Z]", text) and "except " not in text]


def symptoms(syllabus: Syllabus, kind: str) -> str:
    """Tabulate the symptoms that quote an error if `kind` is "errors", and else the others."""
    rows = [
        [escape_markdown(symptom.text), escape_markdown(symptom.cause), _link(chapter, symptom)]
        for chapter in syllabus.lessons
        for symptom in symptoms_of(chapter)
        if bool(error_texts(symptom.text)) == (kind == "errors")
    ]
    columns = ["You see", "Likely cause", "Explained in"]
    return table(columns, rows) if rows else "No lesson here has one."


def _link(chapter: Chapter, symptom: Symptom) -> str:
    if not symptom.section:
        return link_to(chapter, LESSONS)
    heading = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", symptom.section.heading)
    page = symptom.section.page
    text = escape_markdown(f"{page.title} → {heading}")
    return f"[{text}]({LESSONS}{page.path.name}#{symptom.section.slug})"
