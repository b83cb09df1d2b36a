"""What a learner on a hub has been doing, kept beside their progress. It holds no code."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from retrylab.course.model import Choice
from retrylab.learner.files import write_atomically
from retrylab.learner.state import STATE_FOLDER, read_state

FORMAT = 1
LARGEST_NUMBER = 10**11  # beyond any count, and any time in seconds
# By question: the `choice_id` that a release gave a choice, and the one that it has now.
REWORDED = json.loads(Path(__file__).with_name("reworded_choices.json").read_bytes())


@dataclass
class Activity:
    lesson: str = ""  # the one last worked in, as `lesson-slug`
    at: int = 0  # when a cell last ran or a vote was cast, in seconds since 1970
    failed: dict[str, int] = field(default_factory=dict)  # tries since the last solve, by exercise
    votes: dict[str, int] = field(
        default_factory=dict
    )  # the first choice's `choice_id`, by question

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def choice_id(choice: Choice) -> int:
    """Number a choice by its text, so that a vote keeps its meaning if a team reorders them."""
    return zlib.crc32(choice.text.encode())


def is_vote_for(vote: int | None, question: str, choice: Choice) -> bool:
    """Say whether a stored vote is for this choice, in its present wording or a released one."""
    return choice_id(choice) in (vote, REWORDED.get(question, {}).get(str(vote)))


def parse_activity(content: object) -> Activity | None:
    """Rebuild an Activity from what `as_json` gives, or return None for anything else."""
    match content:
        case {
            "format": 1,
            "lesson": str(lesson),
            "at": at,
            "failed": dict(failed),
            "votes": dict(votes),
        }:
            numbers = [at, *failed.values(), *votes.values()]
            if all(type(number) is int and 0 <= number < LARGEST_NUMBER for number in numbers):
                return Activity(lesson, at, failed, votes)
    return None


def activity_file(copy: Path) -> Path:
    return copy / STATE_FOLDER / "activity.json"


def read_activity(copy: Path) -> Activity | None:
    """Read a copy's activity, or return None if its file is damaged."""
    return parse_activity(read_state(activity_file(copy), Activity().as_json(), ""))


@contextmanager
def changing_activity(copy: Path) -> Iterator[Activity]:
    """Lock and read the activity, and write it back after the block. A damaged file is reset."""
    path = activity_file(copy)
    with FileLock(path.with_suffix(".lock"), timeout=1):
        activity = read_activity(copy) or Activity()
        yield activity
        write_atomically(json.dumps(activity.as_json(), indent=2).encode(), path)
