"""A digest of what a person can type into a file. Running or resaving it leaves that the same.

Copies and `releases.json` store these digests, so a file's digest must never change.
"""

import codecs
import hashlib
import json
from typing import Any

# What Jupyter and editors write by themselves. Anything that is not named here is an edit.
RUN_IN_CELL = {"execution_count", "id", "outputs"}
RUN_IN_METADATA = {"kernelspec", "language_info", "vscode", "widgets"}
RUN_IN_CELL_METADATA = {
    *("collapsed", "jp-MarkdownHeadingCollapsed", "jupyter", "scrolled"),
    *("ExecuteTime", "execution", "trusted", "vscode"),
}
# JupyterLab's property inspector writes these into a cell that it only shows.
DEFAULTS = [("editable", True), ("slideshow", {"slide_type": ""}), ("tags", [])]
EMPTY_CELL = {"cell_type": "code", "metadata": {}, "source": ""}

Fingerprints = dict[str, str]  # by the file's path in a copy


def fingerprints(contents: dict[str, bytes]) -> Fingerprints:
    return {name: digest for name in contents if (digest := fingerprint(name, contents[name]))}


def fingerprint(name: str, content: bytes) -> str | None:
    """Digest a file, or return None if it is a damaged notebook."""
    if name.endswith(".ipynb"):
        try:
            content = json.dumps(_typed(json.loads(content)), sort_keys=True).encode()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()[:16]


def has_outputs(name: str, content: bytes) -> bool:
    """Say whether an undamaged file holds outputs or widget state."""
    if not name.endswith(".ipynb"):
        return False
    notebook = json.loads(content)
    return "widgets" in notebook["metadata"] or any(c.get("outputs") for c in notebook["cells"])


def _typed(notebook: Any) -> dict[str, Any]:
    cells = [_typed_in_cell(cell) for cell in notebook["cells"]]
    while cells and cells[-1] == EMPTY_CELL:
        cells.pop()
    metadata = _without(notebook["metadata"], RUN_IN_METADATA)
    return _without(notebook, {"nbformat_minor"}) | {"cells": cells, "metadata": metadata}


def _typed_in_cell(cell: Any) -> dict[str, Any]:
    metadata = _without(cell["metadata"], RUN_IN_CELL_METADATA)
    return _without(cell, RUN_IN_CELL) | {
        "metadata": dict(item for item in metadata.items() if item not in DEFAULTS),
        "source": "".join(cell["source"]).replace("\r\n", "\n"),
    }


def _without(mapping: Any, keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
