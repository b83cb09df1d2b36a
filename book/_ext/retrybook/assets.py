"""Keep pages light."""

import re
from typing import Any

from sphinx.application import Sphinx

# Jupyter Book always loads these extensions. Thebe's script also throws on every page.
UNUSED = re.compile("thebe|togglebutton|design-tabs|sphinx-design", re.IGNORECASE)
STYLE = re.compile("<style>.*?</style>", re.DOTALL)


def drop_unused(app: Sphinx, page: str, template: str, context: dict[str, Any], _: object) -> None:
    for kind in ("script_files", "css_files"):
        context[kind][:] = [
            asset
            for asset in context[kind]
            if not UNUSED.search(f"{asset.filename} {asset.attributes.get('body')}")
        ]


def drop_repeated_styles(
    app: Sphinx, page: str, template: str, context: dict[str, Any], _: object
) -> None:
    """Each stored output carries its own style, and a page needs only one copy."""
    seen: set[str] = set()

    def once(style: re.Match[str]) -> str:
        repeated = style[0] in seen
        seen.add(style[0])
        return "" if repeated else style[0]

    if "body" in context:
        context["body"] = STYLE.sub(once, context["body"])
