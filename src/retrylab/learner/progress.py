"""Which exercises the learner has solved, kept in their copy of the lessons."""

import json
import os
from pathlib import Path

from filelock import FileLock

from retrylab.errors import LabError
from retrylab.learner.files import write_atomically
from retrylab.learner.state import STATE_FOLDER, find_copy, read_state

FORMAT = 1


def progress_file(copy: Path) -> Path:
    return copy / STATE_FOLDER / "progress.json"


def read_solved(copy: Path) -> set[str]:
    """Read the solved exercises, each as `lesson-slug/name`."""
    path = progress_file(copy)
    empty = {"format": FORMAT, "solved": []}
    match read_state(path, empty, "; upgrade to go on recording progress"):
        case {"format": 1, "solved": [*solved]} if all(isinstance(name, str) for name in solved):
            return set(solved)
    raise LabError(
        f"{path} is damaged and was left as it is; repair it, or delete it to start afresh."
    )


def record_solved(exercise: str) -> Path | None:
    """Add `lesson-slug/name` to the progress of the copy around here, and return that copy."""
    if "PYTEST_CURRENT_TEST" in os.environ:
        return None
    try:
        here = Path.cwd()
        copy = find_copy(here)
    except OSError as error:
        raise LabError(
            f"This notebook's folder cannot be read ({error.strerror}); restart the kernel."
        ) from error
    if copy is None:
        raise LabError(
            f"This notebook runs in {here}, outside any copy of the lessons; "
            "solve the exercise in the copy that `retrylab start` or `retrylab copy` makes."
        )
    path = progress_file(copy)
    try:
        with FileLock(path.with_suffix(".lock"), timeout=10):
            solved = sorted(read_solved(copy) | {exercise})
            write_atomically(
                json.dumps({"format": FORMAT, "solved": solved}, indent=2).encode(), path
            )
    except OSError as error:
        raise LabError(
            f"Cannot write {path} ({error}); make {path.parent} writable and rerun."
        ) from error
    return copy
