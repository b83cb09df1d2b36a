"""The text that search reads and quotes, as a script: with no server, nothing can be fetched."""

import json
import re
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup, Tag
from sphinx.application import Sphinx

from retrybook.causes import causes_in
from retrybook.syllabus import course_of, docname

EXCERPTS = "excerpts.js"
ABOUT = "meta[property='og:title'], meta[name=description]"
# A sentence, with those that follow it if it is too short to stand alone.
SENTENCE = re.compile(r"\S.{60,}?[.?!](?= [A-Z])|\S.*")
# Hints, solutions and verdicts wait until they are asked for.
SPOILERS = "section > details, .rl-review"
# Figures repeat the lesson's code and words many times, which would double the script's weight.
CLUTTER = ".rl, .picture-link, .how-to-run, .linenos, .headerlink, .toctree-wrapper, summary"
# A symptom is found in the section that explains it, and not a second time in the index.
REPEATED = "#symptom-index table, .causes, .section-number, thead"


def add_scripts(app: Sphinx, page: str, *_: object) -> None:
    if page == "search":
        for script in ("language_data.js", EXCERPTS, "search.js"):
            app.add_js_file(script, loading_method="defer")


def write(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    lessons = [docname(each) for each in course_of(app).pages]
    pages: dict[str, dict[str, Any]] = {}
    for name in [*lessons, *sorted(app.env.found_docs - set(lessons))]:
        html = Path(app.outdir, f"{name}.html").read_text(encoding="utf-8")
        page = BeautifulSoup(html, "html.parser")
        about = " ".join(str(tag["content"]) for tag in page.select(ABOUT))
        symptoms = [_plain(each) for each in causes_in(app, name)]
        pages[name] = {"about": about, "sections": _sections(page), "symptoms": symptoms}
    script = f"const EXCERPTS = {json.dumps(pages, ensure_ascii=False, separators=(',', ':'))};\n"
    Path(app.outdir, "_static", EXCERPTS).write_text(script, encoding="utf-8")


def _plain(cause: dict[str, Any]) -> dict[str, Any]:
    return cause | {key: cause[key].replace("`", "") for key in ("text", "cause")}


def _sections(page: Tag) -> list[dict[str, Any]]:
    """List each section's id and heading, its sentences and table rows, and its code and output."""
    [article] = page.select("article.bd-article")
    for unwanted in article.select(f"{SPOILERS}, {CLUTTER}, {REPEATED}"):
        unwanted.extract()
    sections: dict[str, dict[str, Any]] = {}
    for heading in article.select("section[id] > :is(h1, h2, h3, h4, h5, h6)"):
        name = str(heading.find_parents("section")[0]["id"])
        sections[name] = {"id": name, "heading": _squeezed(heading.text), "prose": [], "lines": []}
    seen = {""}
    for element in article.select("section :is(p, tr, pre):not(tr *)"):
        parents = (each.get("id") for each in element.find_parents("section"))
        section = sections[next(str(name) for name in parents if name in sections)]
        for text in _texts(element):
            if text not in seen:
                seen.add(text)
                section["lines" if element.name == "pre" else "prose"].append(text)
    return list(sections.values())


def _texts(element: Tag) -> list[str]:
    if element.name == "p":
        return SENTENCE.findall(_squeezed(element.text))
    if element.name == "tr":
        return [" — ".join(_squeezed(cell.text) for cell in element.select("td") if cell.text)]
    return [_squeezed(line) for line in element.text.splitlines()]


def _squeezed(text: str) -> str:
    return " ".join(text.split())
