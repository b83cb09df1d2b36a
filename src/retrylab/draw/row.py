"""One row of a timeline."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

# Each is also a CSS class. "open" is something unfinished, and "turn" a change to a worker.
Tone = Literal["", "bad", "good", "start", "open", "skip", "turn"]


class Lane(IntEnum):
    caller = 0
    queue = 1
    worker = 2
    database = 3
    bookkeeping = 4
    backend = 5


class Rank(IntEnum):
    """How much a row matters. A picture that is too tall folds the lowest ranks first."""

    routine = 0  # always folded
    detail = 1
    story = 2
    fault = 3


@dataclass
class Row:
    """An arrow between two lanes, or a note on one."""

    source: Lane
    target: Lane | None
    text: str
    tone: Tone = ""
    rank: Rank = Rank.detail  # a row whose tone is "bad" is a fault, whatever this says
    quotes: list[tuple[str, str]] = field(default_factory=list)  # a place, and its source line
    waits: bool = False  # its attempt does nothing more until its next row
    lasts: float = 0  # the seconds that it is known to take, unless something stops its attempt
    starts: bool = False  # its attempt begins to run here
    measured: str = ""  # a time that differs from run to run, shown small
    worker: str = ""  # whose lane it is in
    time: float = 0  # by the story's clock
    seconds: float | None = None  # as measured
    attempt: Attempt | None = None
    event: ev.Event | None = None

    @property
    def is_handled(self) -> bool:
        """Whether it is about an exception that a helper dealt with."""
        return self.rank is Rank.routine and isinstance(self.event, ev.Raised | ev.Caught)

    def lanes(self, workers: Collection[str], arrow: str) -> str:
        """Name its lanes, and use the worker's own name if it is one of `workers`."""
        return arrow.join(
            self.worker if lane is Lane.worker and self.worker in workers else lane.name
            for lane in (self.source, self.target)
            if lane is not None
        )


def lane_of(event: ev.Event) -> Lane:
    return Lane.caller if event.strand == ev.CALLER else Lane.worker
