"""Make links that are written for the site work in the learner's copy, in JupyterLab."""

import re
from pathlib import Path

from retrylab.learner.chapter import prose_of, read_notebook
from retrylab.learner.shipped import NOTEBOOKS

SECTION_LINK = re.compile(r"\]\((?P<file>[\w./-]+\.(?:md|ipynb))?#(?P<slug>[\w-]+)\)")
CODE_BLOCK = re.compile(r"^(?P<fence>`{3,}).*?^(?P=fence)", re.MULTILINE | re.DOTALL)
CODE = re.compile(rf"{CODE_BLOCK.pattern}|`[^`\n]+`", CODE_BLOCK.flags)
HEADING = re.compile(r"^#+ +(.*\S)", re.MULTILINE)


def relink(markdown: str, original: Path) -> str:
    """Rewrite the links in Markdown from the file `original`, so that they work in a copy."""

    def to_section(link: re.Match[str]) -> str:
        file, slug = link["file"] or "", link["slug"]
        target = original.parent / file if file else original
        if not target.is_file():  # a team's lesson links to ours as if it stood among them
            target = NOTEBOOKS / file
        return f"]({file}#{section_ids(target).get(slug, slug)})"

    markdown = SECTION_LINK.sub(to_section, markdown)
    # In a copy the lessons are at the top, with book/ among them.
    return markdown.replace("](../notebooks/", "](../").replace("](../book/", "](book/")


def section_ids(path: Path) -> dict[str, str]:
    """Map MyST's id for each heading to JupyterLab's, which keeps capitals and commas."""
    if not path.is_file():
        return {}
    if path.suffix == ".ipynb":
        text = prose_of(read_notebook(path)["cells"])
    else:
        text = path.read_text(encoding="utf-8")
    ids: dict[str, str] = {}
    for title in HEADING.findall(CODE_BLOCK.sub("", text)):
        name = title.replace("`", "").replace(" ", "-")
        ids.setdefault(myst_id(name), name)
    return ids


def myst_id(jupyterlab_id: str) -> str:
    return re.sub(r"[^\w-]", "", jupyterlab_id.lower())
