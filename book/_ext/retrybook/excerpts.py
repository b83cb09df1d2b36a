"""The text that search results quote, as a script: with no server, a page cannot be fetched."""

import json
import re
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup, Tag
from sphinx.application import Sphinx

from retrybook.syllabus import course_of
from retrybook.symptoms import error_texts

EXCERPTS = "excerpts.js"
# A sentence, with those that follow it if it is too short to stand alone.
SENTENCE = re.compile(r"\S.{60,}?[.?!](?= [A-Z])|\S.*")
# Hints and solutions wait until they are asked for.
SPOILERS = "section > details"
# Figures repeat the lesson's code and words many times, which would double the script's weight.
CLUTTER = ".rl, .how-to-run, .linenos, .headerlink, .toctree-wrapper, summary, thead"


def add_scripts(app: Sphinx, page: str, *_: object) -> None:
    if page == "search":
        for script in (EXCERPTS, "search.js"):
            app.add_js_file(script, loading_method="defer")


def write(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    pages: dict[str, dict[str, Any]] = {}
    for name in sorted(app.env.found_docs):
        html = Path(app.outdir, f"{name}.html").read_text(encoding="utf-8")
        pages[name] = {"sections": _sections(html), "symptoms": []}
    for chapter in course_of(app).lessons:
        pages[f"notebooks/{chapter.path.stem}"]["symptoms"] = [
            {"error": text, "cause": cause.replace("`", "")}
            for symptom, cause in chapter.lesson.symptoms.items()
            for text in error_texts(symptom)
        ]
    script = f"const EXCERPTS = {json.dumps(pages, ensure_ascii=False, separators=(',', ':'))};\n"
    Path(app.outdir, "_static", EXCERPTS).write_text(script, encoding="utf-8")


def _sections(html: str) -> dict[str, dict[str, list[str]]]:
    """Map each section's id to its sentences and table rows, and its heading, code and output."""
    [article] = BeautifulSoup(html, "html.parser").select("article.bd-article")
    for unwanted in article.select(f"{SPOILERS}, {CLUTTER}"):
        unwanted.extract()
    sections: dict[str, dict[str, list[str]]] = {
        str(section["id"]): {"prose": [], "lines": []} for section in article.select("section")
    }
    seen = {""}
    for element in article.select("section :is(p, tr, pre, h2, h3):not(tr *)"):
        section = sections[str(element.find_parents("section")[0]["id"])]
        kind = "prose" if element.name in ("p", "tr") else "lines"
        for text in _texts(element):
            if text not in seen:
                seen.add(text)
                section[kind].append(text)
    return sections


def _texts(element: Tag) -> list[str]:
    if element.name == "p":
        return SENTENCE.findall(_squeezed(element.text))
    if element.name == "tr":
        return [" — ".join(_squeezed(cell.text) for cell in element.select("td") if cell.text)]
    return [_squeezed(line) for line in element.text.splitlines()]


def _squeezed(text: str) -> str:
    return " ".join(text.split())
