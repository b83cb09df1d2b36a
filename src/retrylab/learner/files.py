"""Read a file with a plain error, and write one whole or not at all."""

import os
from pathlib import Path

from retrylab.errors import LabError


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise LabError(f"Cannot read {path} ({error.strerror}).") from error


def write_atomically(content: bytes, target: Path) -> None:
    """Replace `target` in one step, unless it already holds `content`."""
    if not (target.is_file() and target.read_bytes() == content):
        write_draft(content, target).replace(target)


def write_draft(content: bytes, target: Path) -> Path:
    """Write a hidden file beside `target`, and return its path for the caller to rename."""
    # A half-written file would pass for the learner's own, and never be replaced.
    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.with_name(f".{target.name}.draft")
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return path
