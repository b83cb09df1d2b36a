"""Which exercises the learner has solved, kept in their copy of the lessons."""

import json
import os
from pathlib import Path

from filelock import FileLock

from retrylab.errors import LabError
from retrylab.learner.drafts import place

# This folder marks a learner's copy, so deleting the progress file only starts afresh.
STATE_FOLDER = ".retrylab"
FORMAT = 1


def find_copy(start: Path) -> Path | None:
    """The learner's copy that `start` lies in, if any."""
    start = start.resolve()
    return next((path for path in (start, *start.parents) if (path / STATE_FOLDER).is_dir()), None)


def progress_file(copy: Path) -> Path:
    return copy / STATE_FOLDER / "progress.json"


def read_solved(copy: Path) -> set[str]:
    """The solved exercises, each as `lesson-slug/name`."""
    path = progress_file(copy)
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return set()
    except OSError as error:
        raise LabError(f"Cannot read {path} ({error.strerror}); check its permissions.") from error
    except (ValueError, RecursionError):
        content = None

    match content:
        case {"format": int(version)} if version > FORMAT:
            raise LabError(
                f"{path} comes from a newer Retry Lab and was left as it is; "
                "upgrade to go on recording progress."
            )
        case {"format": 1, "solved": [*solved]} if all(isinstance(name, str) for name in solved):
            return set(solved)
    raise LabError(
        f"{path} is damaged and was left as it is; repair it, or delete it to start afresh."
    )


def record_solved(exercise: str) -> None:
    """Add `lesson-slug/name` to the progress of the copy around the working directory."""
    if "PYTEST_CURRENT_TEST" in os.environ:
        return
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
            place(json.dumps({"format": FORMAT, "solved": solved}, indent=2).encode(), path)
    except OSError as error:
        raise LabError(
            f"Cannot write {path} ({error}); make {path.parent} writable and rerun."
        ) from error
