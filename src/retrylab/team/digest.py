"""A digest of a lesson that has passed `retrylab check`, so that no site shows a stale run."""

import hashlib
import json
from typing import Any

from retrylab.learner.chapter import Chapter, read_notebook
from retrylab.learner.contents import DIGEST_KEY, files_in
from retrylab.learner.fingerprint import fingerprint
from retrylab.team.repairs import USED


def digest(chapter: Chapter, cells: list[Any]) -> str:
    """Digest a lesson's cells, as its JSON has them, with its module and its supporting files."""
    files = [path for path in (chapter.module, *files_in(chapter.path.parent)) if path.is_file()]
    # A stored review shows the lesson's repairs.
    if any("rl-review" in str(cell.get("outputs")) for cell in cells):
        repairs = chapter.path.parents[1] / "repairs" / chapter.slug
        files += sorted(path for name in USED for path in repairs.glob(f"*/{name}"))
    parts = [
        [("".join(cell["source"]), cell.get("outputs")) for cell in cells],
        [fingerprint(path.name, path.read_bytes()) for path in files],
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def is_checked(chapter: Chapter) -> bool:
    notebook = read_notebook(chapter.path)
    return bool(notebook.get("metadata", {}).get(DIGEST_KEY) == digest(chapter, notebook["cells"]))
