"""Make a team's prose, which was written in JupyterLab, show the same on the site."""

import html
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from retrylab.learner.files import write_atomically
from retrylab.learner.links import CODE, myst_id
from retrylab.team.shape import HTML_PICTURE, MARKDOWN_LINK


def for_the_site(cell: Any, notebooks: Path, published: Path) -> str:
    """Rewrite a cell's links, and copy the files that they name from `notebooks` to `published`."""

    def publish(target: str) -> bool:
        file = notebooks / unquote(target)
        if target.startswith(("..", "/")) or file.suffix == ".ipynb" or not file.is_file():
            return False
        write_atomically(file.read_bytes(), published / unquote(target))
        return True

    def rewritten(link: re.Match[str]) -> str:
        if link["code"]:
            return link[0]
        target, _, fragment = link["target"].strip("<>").partition("#")
        pasted = cell.get("attachments", {}).get(unquote(target.removeprefix("attachment:")))
        if pasted:
            kind, content = next(iter(pasted.items()))
            target = f"data:{kind};base64,{''.join(content).strip()}"
        if pasted or publish(target):
            # As HTML, since MyST takes a .md file for a page, and finds no name with a space.
            address, text = html.escape(target), link["text"]
            picture = f'<img src="{address}" alt="{html.escape(text)}">'
            return picture if link["picture"] else f'<a href="{address}">{text}</a>'
        if fragment and ":" not in target:
            return f"[{link['text']}]({target}#{myst_id(unquote(fragment))})"
        return link[0]

    for target in HTML_PICTURE.findall(cell["source"]):
        publish(target)
    pattern = re.compile(f"(?P<code>{CODE.pattern})|{MARKDOWN_LINK.pattern}", CODE.flags)
    return pattern.sub(rewritten, cell["source"])
