"""Write a file whole or not at all."""

import os
from pathlib import Path


def place(content: bytes, target: Path) -> None:
    if not (target.is_file() and target.read_bytes() == content):
        draft(content, target).replace(target)


def draft(content: bytes, target: Path) -> Path:
    # A half-written file would pass for the learner's own, and never be replaced.
    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.with_name(f".{target.name}.draft")
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return path
