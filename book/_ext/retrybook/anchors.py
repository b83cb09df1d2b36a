"""Links within a page: its list of sections, and a link for each picture."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from retrylab.learner.chapter import EXPLORER, QUESTION
from retrylab.learner.links import CODE_BLOCK, HEADING, myst_id

PICTURES = {
    "time": "timeline",
    "pair": "comparison",
    "replay": "replay",
    "explorer": "explorer",
    "crash": "crash report",
    "plot": "plot",
    "states": "state diagram",
    "tree": "tree",
}
# The first of these classes tells what an output is. A verdict's timeline gets no link.
KIND = re.compile(rf'class="(?:rl-board )?rl-({"|".join(PICTURES)}|question|review|say)[ "]')


def link_pictures(app: Sphinx, docname: str, source: list[str]) -> None:
    """Name each picture after its question or explorer, or else after its section."""
    if not docname.startswith("notebooks/"):
        return
    notebook = json.loads(source[0])
    heading = name = ""
    count: Counter[str] = Counter()
    for cell in notebook["cells"]:
        text = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            name = heading = [heading, *HEADING.findall(CODE_BLOCK.sub("", text))][-1]
        elif called := QUESTION.search(text) or EXPLORER.search(text):
            name = called[1].rpartition("/")[2]
        for forms in (output.get("data", {}) for output in cell.get("outputs", [])):
            picture = "".join(forms.get("text/html", ""))
            if (found := KIND.search(picture)) and (kind := PICTURES.get(found[1])):
                anchor = myst_id(f"{kind}-{name}".replace(" ", "-"))
                count[anchor] += 1
                anchor += f"-{count[anchor]}" if count[anchor] > 1 else ""
                forms["text/html"] = (
                    f'<div class="linked-picture" id="{anchor}">{picture}<a '
                    f'class="picture-link" href="#{anchor}">Link to this {kind}</a></div>'
                )
    source[0] = json.dumps(notebook)


def name_headings(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """Give each heading an id. A link to it leaves the section's own questions unanswered."""
    for section in _sections(doctree) if docname.startswith("notebooks/") else ():
        section[0]["ids"] = [f"{section['ids'][0]}-start"]


def list_sections(
    app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: nodes.document | None
) -> None:
    if doctree and page.startswith("notebooks/"):
        context["section_list"] = [
            (section[0]["ids"][0], section[0].astext(), section.parent.parent is not doctree)
            for section in _sections(doctree)
        ]


def _sections(doctree: nodes.document) -> Iterator[nodes.section]:
    """Yield the sections below the page's title."""
    return (each for each in doctree.findall(nodes.section) if each.parent is not doctree)
