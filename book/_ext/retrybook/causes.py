"""The symptoms and log lines that each section of a lesson explains."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from markupsafe import Markup
from sphinx.application import Sphinx

from retrybook.syllabus import course_of, lesson_on
from retrybook.symptoms import error_texts
from retrylab.draw.markup import prose
from retrylab.learner.symptoms import Section, section_named, symptoms_of

LOG_LINES = "book/log_lines.toml"
BOX = Markup('<div class="causes"><p>What this section explains</p><ul>{}</ul></div>')
ITEM = Markup("<li><b>{}</b> {}</li>")


def causes_in(app: Sphinx, page: str) -> Iterator[dict[str, Any]]:
    """Yield the symptoms, and then the lines of Celery's log, that a page explains."""
    shown = lesson_on(app, page)
    if not shown:
        return
    chapter = next(each for each in course_of(app).lessons if shown in each.pages)

    def is_here(section: Section | None) -> bool:
        return shown == (section.page if section else chapter)

    def id_of(section: Section | None) -> str:
        slugs = app.env.metadata[page].get("myst_slugs", {})
        return str(slugs[section.slug][1]) if section and section.slug in slugs else ""

    for symptom in symptoms_of(chapter):
        if is_here(symptom.section):
            yield {
                "text": symptom.text,
                "errors": error_texts(symptom.text),
                "cause": symptom.cause,
                "id": id_of(symptom.section),
            }
    for line in tomllib.loads(Path(app.srcdir, LOG_LINES).read_text(encoding="utf-8"))["lines"]:
        if line["lesson"] != chapter.slug:
            continue
        if is_here(section := section_named(line["section"], chapter)):
            yield {
                "text": line["text"],
                "prints": line["prints"],
                "routine": line.get("routine", False),
                "cause": line["means"],
                "id": id_of(section),
            }


def add_to_sections(app: Sphinx, doctree: nodes.document, page: str) -> None:
    """List the causes under each section's heading. They show only when a link leads there."""
    causes = list(causes_in(app, page))
    for section in list(doctree.findall(nodes.section)):
        own = [each for each in causes if each["id"] in section["ids"]]
        # A symptom and a line of the log can share a cause, which is then given once.
        texts = {each["cause"]: each["text"] for each in reversed(own)}
        items = [ITEM.format(prose(texts[cause]), prose(cause)) for cause in reversed(texts)]
        if items:
            box = BOX.format(Markup().join(items))
            section.insert(1, nodes.raw("", str(box), format="html"))
