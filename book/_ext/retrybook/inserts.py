"""Markdown that is written at build time, in place of `<!-- insert: name argument -->`."""

import re
from collections.abc import Callable, Mapping

from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

from retrybook import commands
from retrybook.agendas import LESSONS, agendas
from retrybook.syllabus import course_of
from retrybook.symptoms import symptoms
from retrybook.tables import table
from retrylab.learner.chapter import Chapter, read_notebook
from retrylab.learner.selection import escape_markdown, link_to, unlink_left_out
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.learner.syllabus import Syllabus

MARKER = re.compile(r"^<!-- insert: (.+) -->$", re.MULTILINE)
SWALLOWED_RETRY = NOTEBOOKS / "05-swallowed-retry.ipynb"
SWALLOWED = re.compile(r"Retry is swallowed\s+raised at line (\d+).*\s+caught at line (\d+)")


def expand(app: Sphinx, docname: str, source: list[str]) -> None:
    def written(marker: re.Match[str]) -> str:
        name, *arguments = marker[1].split()
        return INSERTS[name](syllabus, *arguments)

    if docname.startswith("book/"):
        syllabus = course_of(app)
        page = commands.with_address(unlink_left_out(source[0], syllabus), syllabus)
        source[0] = MARKER.sub(written, page)


def title(syllabus: Syllabus) -> str:
    return f"# {escape_markdown(syllabus.title)}"


def parts(syllabus: Syllabus) -> str:
    """Tabulate the parts with their outcomes, or with their lessons if any has no outcome."""
    if all(part.outcome for part in syllabus.parts):
        rows = [
            [
                f"[{escape_markdown(p.title)}]({LESSONS}{p.lessons[0].path.name})",
                escape_markdown(p.outcome),
            ]
            for p in syllabus.parts
        ]
        return table(["Part", "Afterwards you can"], rows)
    rows = [
        [escape_markdown(p.title), " · ".join(link_to(lesson, LESSONS) for lesson in p.lessons)]
        for p in syllabus.parts
    ]
    return table(["Part", "Lessons"], rows)


def read_it_here(syllabus: Syllabus) -> str:
    return f"You can also read it all here, beginning with {link_to(syllabus.lessons[0], LESSONS)}."


def swallowed_timeline(_: Syllabus) -> str:
    return f"```{{raw}} html\n{_swallowed_retry()[1]['text/html']}\n```"


def swallowed_task(_: Syllabus) -> str:
    """Show the task, numbered as in its cell, and mark the two lines that the timeline blames."""
    cell, output = _swallowed_retry()
    imports, decorator, task = cell.partition("@app.task")
    skipped = imports.count("\n")
    [blamed] = SWALLOWED.findall(output["text/plain"])
    return (
        f"```{{code-block}} python\n:lineno-start: {skipped + 1}\n"
        f":emphasize-lines: {','.join(str(int(line) - skipped) for line in blamed)}\n\n"
        f"{decorator}{task}\n```"
    )


def swallowed_why(syllabus: Syllabus) -> str:
    for lesson in syllabus.lessons:
        if lesson.path.name == SWALLOWED_RETRY.name:
            return f"{link_to(lesson, LESSONS)} explains why, and repairs it in two lines."
    return "`self.retry()` ends an attempt by raising `Retry`, and `except Exception` catches that."


def _swallowed_retry() -> tuple[str, Mapping[str, str]]:
    """Find the lesson's first timeline of a swallowed retry, and the %%worker cell that ran."""
    worker_cell = ""
    for cell in read_notebook(SWALLOWED_RETRY)["cells"]:
        if cell["source"].startswith("%%worker"):
            worker_cell = cell["source"]
        for output in cell.get("outputs", []):
            forms = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
            if SWALLOWED.search(forms.get("text/plain", "")):
                return worker_cell, forms
    raise ExtensionError("The swallowed retry has no stored timeline: run `make record`.")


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
    "title": title,
    "swallowed-timeline": swallowed_timeline,
    "swallowed-task": swallowed_task,
    "swallowed-why": swallowed_why,
    "start": commands.start,
    "for-an-edition": commands.for_an_edition,
    "read-it-here": read_it_here,
    "parts": parts,
    "invitation": commands.invitation,
    "agendas": agendas,
    "facilitator-notes": facilitator_notes,
    "symptoms": symptoms,
}
