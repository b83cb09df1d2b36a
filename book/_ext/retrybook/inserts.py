"""Markdown that is written at build time, in place of `<!-- insert: name argument -->`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

from retrybook.agendas import AGENDAS
from retrybook.chapters import Chapter, error_texts, read_chapters

Chapters = Mapping[str, Chapter]

MARKER = re.compile(r"^<!-- insert: (.+) -->$", re.MULTILINE)
SWALLOWED = re.compile(r"Retry is swallowed\s+raised at line (\d+).*\s+caught at line (\d+)")


def expand(app: Sphinx, docname: str, source: list[str]) -> None:
    def written(marker: re.Match[str]) -> str:
        name, *arguments = marker[1].split()
        return INSERTS[name](read_chapters(Path(app.srcdir)), *arguments)

    source[0] = MARKER.sub(written, source[0])


def swallowed_timeline(chapters: Chapters) -> str:
    _, output = _swallowed_retry(chapters)
    return f"```{{raw}} html\n{output['text/html']}\n```"


def swallowed_task(chapters: Chapters) -> str:
    """The task alone, numbered as in its cell, with the two lines that the timeline blames."""
    cell, output = _swallowed_retry(chapters)
    imports, decorator, task = cell.partition("@app.task")
    skipped = imports.count("\n")
    [blamed] = SWALLOWED.findall(output["text/plain"])
    return (
        f"```{{code-block}} python\n:lineno-start: {skipped + 1}\n"
        f":emphasize-lines: {','.join(str(int(line) - skipped) for line in blamed)}\n\n"
        f"{decorator}{task}\n```"
    )


def _swallowed_retry(chapters: Chapters) -> tuple[str, Mapping[str, str]]:
    """The lesson's first timeline of a swallowed retry, and the %%worker cell that ran."""
    notebook: Any = nbformat.read(chapters["swallowed-retry"].path, as_version=4)
    worker_cell = ""
    for cell in notebook.cells:
        if cell.source.startswith("%%worker"):
            worker_cell = cell.source
        for output in cell.get("outputs", []):
            if SWALLOWED.search(output.get("data", {}).get("text/plain", "")):
                return worker_cell, output.data
    raise ExtensionError("The swallowed retry has no stored timeline: run `make record`.")


def agenda(chapters: Chapters, name: str) -> str:
    plan = AGENDAS[name]
    rows, elapsed = [], 0
    for slot in plan.slots(chapters):
        rows.append([_clock(elapsed), slot.text, str(slot.minutes)])
        elapsed += slot.minutes
    rows.append([_clock(elapsed), "Slack, for whatever ran over", str(plan.slack(chapters))])
    return _table(["Starts", "What", "Minutes"], [*rows, [_clock(plan.length), "End", ""]])


def left_for_later(chapters: Chapters, name: str) -> str:
    later = [chapter for slug, chapter in chapters.items() if slug not in AGENDAS[name].items]
    rows = [[str(c.number), c.link, str(c.lesson.minutes)] for c in later]
    return _table(["Lesson", "Title", "Minutes"], rows)


def facilitator_notes(chapters: Chapters) -> str:
    jumps = " · ".join(f"[{c.number}](#notes-{c.slug})" for c in chapters.values())
    return "\n".join([f"Go to lesson {jumps}\n", *map(_notes, chapters.values())])


def _notes(chapter: Chapter) -> str:
    lesson = chapter.lesson
    notes = {
        "Show live": lesson.show_live,
        "Wrong predictions": lesson.wrong_predictions,
        "Discuss": lesson.discuss,
        "Cut when late": lesson.cut_when_late,
    }
    return (
        f"(notes-{chapter.slug})=\n## {chapter.number}. {chapter.title}\n\n"
        f"About {lesson.minutes} minutes. [Open the lesson](../notebooks/{chapter.path.name}).\n\n"
    ) + "".join(f"{label}\n: {text}\n\n" for label, text in notes.items())


def symptoms(chapters: Chapters, kind: str) -> str:
    """Those that quote an error, or the others."""
    rows = [
        [symptom, cause, chapter.link]
        for chapter in chapters.values()
        for symptom, cause in chapter.lesson.symptoms.items()
        if bool(error_texts(symptom)) == (kind == "errors")
    ]
    return _table(["You see", "Likely cause", "Lesson"], rows)


def _clock(minutes: int) -> str:
    return f"{minutes // 60}:{minutes % 60:02}"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(_cell(text) for text in line)} |" for line in lines)


def _cell(text: str) -> str:
    return text.replace("|", r"\|")


INSERTS: dict[str, Callable[..., str]] = {
    "swallowed-timeline": swallowed_timeline,
    "swallowed-task": swallowed_task,
    "agenda": agenda,
    "left-for-later": left_for_later,
    "facilitator-notes": facilitator_notes,
    "symptoms": symptoms,
}
