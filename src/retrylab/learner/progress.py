"""Which exercises the learner has solved, and their route, kept in their copy of the lessons."""

import json
import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from retrylab.errors import LabError
from retrylab.learner.files import write_atomically
from retrylab.learner.state import STATE_FOLDER, find_copy, read_state
from retrylab.learner.syllabus import Route, Syllabus
from retrylab.learner.toml_table import one_of

FORMAT = 1
# A file of its own, since an older Retry Lab would drop a new key as it rewrote the progress.
ROUTE_FILE = Path(STATE_FOLDER, "route.json")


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


def read_route(copy: Path, syllabus: Syllabus) -> Route:
    """Find the learner's route. It is the whole course if they have none that this course has."""
    with suppress(LabError):
        stored = _read_route_file(copy)
        for route in syllabus.routes:
            if stored == {"format": 1, "route": route.slug}:
                return route
    return syllabus.routes[-1]


def record_route(copy: Path, syllabus: Syllabus, slug: str) -> None:
    if slug not in (slugs := [route.slug for route in syllabus.routes]):
        raise LabError(f"There is no route {slug!r}; give {one_of(slug, slugs)}.")
    _read_route_file(copy)  # refuses a newer format
    path = copy / ROUTE_FILE
    try:
        write_atomically(json.dumps({"format": 1, "route": slug}).encode(), path)
    except OSError as error:
        raise LabError(f"Cannot write {path} ({error.strerror}).") from error


def _read_route_file(copy: Path) -> object:
    return read_state(copy / ROUTE_FILE, {"format": 1}, "; upgrade to choose a route")
