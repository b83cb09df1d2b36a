"""Adapt each page to the lessons that a course has chosen, for its site and for its copies."""

import re
import string
from typing import Any

from retrylab.learner.chapter import Chapter, read_notebook
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.learner.syllabus import Syllabus

LESSON_LINK = re.compile(
    r"\[(?P<text>(?:[^\[\]]|\[[^\[\]]*\])*)\]"
    r"\((?:\./|\.\./notebooks/)?(?P<file>[\w.-]+\.ipynb)(?:#[^)]*)?\)"
)


def escape_markdown(words: str) -> str:
    """Escape text so that Markdown shows it as it is. Only `code` keeps its meaning."""
    words = " ".join(words.split())
    special = re.escape("".join(set(string.punctuation) - set("\"',/;?")))
    return re.sub(rf"(`[^`]+`)|[{special}]", lambda found: found[1] or f"\\{found[0]}", words)


def link_to(lesson: Chapter, folder: str = "") -> str:
    return f"[{escape_markdown(lesson.title)}]({folder}{lesson.path.name})"


def unlink_left_out(markdown: str, syllabus: Syllabus) -> str:
    """Turn each link to a lesson that is not in this course into plain text."""
    chosen = {page.path.name for page in syllabus.pages}

    def fitted(link: re.Match[str]) -> str:
        exists = any((each / link["file"]).is_file() for each in (NOTEBOOKS, syllabus.notebooks))
        return link["text"] if exists and link["file"] not in chosen else link[0]

    return LESSON_LINK.sub(fitted, markdown)


def records_a_review(cell: Any) -> bool:
    """Say whether this is the cell, at the end of one of our lessons, that only authors run."""
    return "retrylab-review" in cell.get("metadata", {}).get("tags", [])


def adapted_notebook(lesson: Chapter, syllabus: Syllabus) -> Any:
    """Read a lesson without its links to left-out lessons."""
    notebook = read_notebook(lesson.path)
    notebook["cells"] = [cell for cell in notebook["cells"] if not records_a_review(cell)]
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            cell["source"] = unlink_left_out(cell["source"], syllabus)
    return notebook
