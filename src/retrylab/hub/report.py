"""What a learner's server tells the hub. The learner can write anything in it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from retrylab.errors import LabError
from retrylab.hub.activity import Activity, activity_file, parse_activity, read_activity
from retrylab.learner.progress import progress_file, read_solved
from retrylab.learner.state import STATE_FOLDER

T = TypeVar("T")

SECONDS_BETWEEN_REPORTS = 3
LARGEST_FILE = 32_000  # bytes; room for several hundred questions and exercises
LARGEST_REPORT = 8 * LARGEST_FILE  # two files, which JSON's escapes can make three times longer


@dataclass(frozen=True)
class Report:
    """A learner's progress and activity. Each is None if its file is there and cannot be read."""

    solved: set[str] | None
    activity: Activity | None

    def encode(self) -> bytes:
        solved = None if self.solved is None else sorted(self.solved)
        activity = self.activity and self.activity.as_json()
        return json.dumps({"solved": solved, "activity": activity}).encode()


def gather_report(copy: Path) -> Report:
    def read(path: Path, reader: Callable[[Path], T]) -> T | None:
        try:
            if path.exists() and not (path.is_file() and path.stat().st_size <= LARGEST_FILE):
                return None
            return reader(copy)
        except (LabError, OSError):
            return None

    if not (copy / STATE_FOLDER).is_dir():  # so nothing is being noted
        return Report(None, None)
    return Report(read(progress_file(copy), read_solved), read(activity_file(copy), read_activity))


def decode_report(body: bytes) -> Report:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        content = None
    match content:
        case {"solved": [*names], "activity": activity}:
            return Report({n for n in names if isinstance(n, str)}, parse_activity(activity))
        case {"activity": activity}:
            return Report(None, parse_activity(activity))
    return Report(None, None)
