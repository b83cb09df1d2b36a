"""An exercise on the site, where a reader cannot run it, and reviews attempts at it instead."""

import json
import re
from typing import Any

from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from sphinx.application import Sphinx

from retrybook.run_links import HOW_TO_START
from retrybook.syllabus import lesson_on
from retrylab.learner.chapter import EXERCISE, uses
from retrylab.notebook.review import stored_review

NOTEBOOK_ONLY = re.compile(r' ?<span class="notebook-only">.*?</span>', re.DOTALL)
TO_THE_LAST_HEADING = re.compile(r"(?s:.*)^##+ .*", re.MULTILINE)
ON_THE_SITE = (
    "*On this page, you review attempts at the exercise. To solve it and have it graded,"
    f" [run the lesson yourself]({HOW_TO_START}).*"
)


def add(app: Sphinx, docname: str, source: list[str]) -> None:
    chapter = lesson_on(app, docname)
    if not chapter:
        return
    notebook = json.loads(source[0])
    cells = notebook["cells"]
    for cell in cells:
        if cell["cell_type"] == "markdown":
            cell["source"] = NOTEBOOK_ONLY.sub("", cell["source"])
    for exercise, index in reversed(uses(cells, EXERCISE).items()):
        if review := stored_review(chapter.path, exercise):
            cells[index + 1 : index + 1] = _after_the_starter(cells[index], str(review))
            _say_what_a_reader_does(cells, index)
    source[0] = json.dumps(notebook)


def _say_what_a_reader_does(cells: list[Any], starter: int) -> None:
    """Put a note under the exercise's heading, or above the starter if it has no heading."""
    above = cells[starter - 1]
    if above["cell_type"] == "markdown" and (found := TO_THE_LAST_HEADING.match(above["source"])):
        above["source"] = f"{found[0]}\n\n{ON_THE_SITE}\n{above['source'][found.end() :]}"
    else:
        cells.insert(starter, new_markdown_cell(ON_THE_SITE))


def _after_the_starter(starter: Any, review: str) -> list[Any]:
    """Take the starter's verdict, which names a fault, and fold it with the hints."""
    outputs, starter["outputs"] = starter["outputs"], []
    verdict = [
        out for out in outputs if "".join(out.get("data", {}).get("text/html", "")) != review
    ]
    return [
        new_markdown_cell("### Review the pull requests"),
        _showing([new_output("display_data", {"text/html": review})]),
        new_markdown_cell("<details><summary>What the starting code did on a worker</summary>"),
        _showing(verdict),
        new_markdown_cell("</details>"),
    ]


def _showing(outputs: list[Any]) -> Any:
    # MyST-NB leaves out a cell that has no source.
    return {**new_code_cell("pass", metadata={"tags": ["remove-input"]}), "outputs": outputs}
