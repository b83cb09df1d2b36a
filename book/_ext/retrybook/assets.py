"""The style sheets and scripts of a page."""

import re
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

from retrylab.draw.markup import style_sheet

# Jupyter Book always loads these extensions. Thebe's script also throws on every page.
UNUSED = re.compile(
    "thebe|toggle(button|Hint|OpenOnPrint)|design-tabs|sphinx-design", re.IGNORECASE
)
FIGURE_STYLES = "figures.css"
FIGURES = ["timeline", "board", "question", "crash", "replay", "plot", "states", "tree", "verdict"]
FIGURES += ["review"]


def drop_unused(app: Sphinx, page: str, template: str, context: dict[str, Any], _: object) -> None:
    for kind in ("script_files", "css_files"):
        context[kind][:] = [
            asset
            for asset in context[kind]
            if not UNUSED.search(f"{asset.filename} {asset.attributes.get('body')}")
        ]


def write_figure_styles(app: Sphinx, error: Exception | None) -> None:
    """Write one style sheet for the stored outputs, which have no style of their own."""
    if not error:
        css = style_sheet(*FIGURES)
        Path(app.outdir, "_static", FIGURE_STYLES).write_text(css, encoding="utf-8")
