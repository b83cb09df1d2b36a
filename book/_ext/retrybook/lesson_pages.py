"""What a notebook needs on the site, added as it is read so that the file stays plain."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Keyword
from sphinx.application import Sphinx

from retrybook.run_links import where_to_run
from retrybook.syllabus import course_of, lesson_on
from retrybook.team_prose import for_the_site
from retrylab.learner.selection import adapted_notebook

WORKER_MAGIC = re.compile(r"%%(worker|exercise)\b.*")
BOARD = re.compile(r"""(predict|explore)\(["'][^"']+["']\)\s*""")
BYLINE = re.compile(r"\s*\*((?:About \d+ minutes|A reference page for ).*)\*$", re.MULTILINE)

HOW_TO_RUN = """
<div class="how-to-run">

{minutes_and_docs}

The outputs were recorded on a real worker. {where_to_run}

</div>
"""


class CellLexer(Lexer):
    """Highlights the body of our magics as Python, which IPython's lexer leaves as plain text."""

    name = "lesson-cell"

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        start = 0
        if magic := WORKER_MAGIC.match(text):
            start = magic.end()
            yield 0, Keyword, magic[0]
        lexer = get_lexer_by_name("python" if magic else "ipython3")
        for index, token, value in lexer.get_tokens_unprocessed(text[start:]):
            yield start + index, token, value


def prepare(app: Sphinx, docname: str, source: list[str]) -> None:
    syllabus = course_of(app)
    chapter = lesson_on(app, docname)
    if not chapter:
        return
    notebook = adapted_notebook(chapter, syllabus)
    for cell in notebook["cells"] if chapter in syllabus.own_lessons else ():
        if cell["cell_type"] == "markdown":
            cell["source"] = for_the_site(cell, syllabus.notebooks, Path(app.outdir, "notebooks"))
    notebook["metadata"].setdefault("language_info", {"name": "python"})
    notebook["metadata"]["language_info"]["pygments_lexer"] = CellLexer.name
    first = notebook["cells"][0]
    title, _, opening = first["source"].strip().partition("\n")
    if stated := BYLINE.match(opening):
        minutes_and_docs, opening = stated[1], opening[stated.end() :]
    else:
        minutes_and_docs = f"About {chapter.lesson.minutes} minutes."
    note = HOW_TO_RUN.format(
        minutes_and_docs=minutes_and_docs, where_to_run=where_to_run(chapter, syllabus)
    )
    first["source"] = "\n\n".join([title, note, opening])
    for cell in notebook["cells"]:
        code = cell["source"] if cell["cell_type"] == "code" else ""
        if WORKER_MAGIC.match(code):  # timelines quote these cells by line
            cell["metadata"]["mystnb"] = {"number_source_lines": True}
        elif board := BOARD.fullmatch(code):
            cell["metadata"].setdefault("tags", []).extend(["remove-input", board[1]])
    source[0] = json.dumps(notebook)
