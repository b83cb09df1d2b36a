"""The bars on the worker's line: one for each delivery, from its first row to its last."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from retrylab.draw.row import Row
from retrylab.trace.attempt import Attempt

MOST_COLUMNS = 8  # any more share the last


@dataclass(frozen=True)
class Piece:
    """The part of one bar that lies in one row."""

    worker: int
    column: int
    waiting: bool
    begins: bool = False
    ends: bool = False

    def __html__(self) -> str:
        marks = {"w": self.waiting, "b": self.begins, "e": self.ends}
        marks[f"k{self.worker}"] = bool(self.worker)
        classes = " ".join(name for name, present in marks.items() if present)
        column = f' style="--c:{self.column}"' if self.column else ""
        return f'<i class="{classes}"{column}></i>'.replace(' class=""', "")


@dataclass(frozen=True)
class Bars:
    """The bars that cross one row."""

    pieces: list[Piece]
    own_column: int | None  # of the row's attempt
    count: int


def bars_of(rows: list[Row], workers: Sequence[str] = ()) -> list[Bars]:
    """Lay out the bars for each row. Two bars overlap only where their rows are interleaved.

    Each of `workers` has bars of its own, and the last has those of any other worker too.
    """
    last_row = {row.attempt: index for index, row in enumerate(rows)}
    places: dict[Attempt, tuple[int, int]] = {}  # a worker, and a column
    occupant: dict[tuple[int, int], Attempt] = {}
    waiting: dict[Attempt, bool] = {}
    started = set()
    found = []
    for index, row in enumerate(rows):
        own = row.attempt
        begins = own not in places or row.starts
        if own:
            if own not in places:
                worker = next((n for n, name in enumerate(workers) if name == own.worker), None)
                worker = max(len(workers) - 1, 0) if worker is None else worker
                free = next(n for n in itertools.count() if (worker, n) not in occupant)
                places[own] = worker, min(free, MOST_COLUMNS - 1)
            occupant[places[own]] = own
            if row.starts:
                started.add(own)
            if row.tone != "open":
                waiting[own] = own not in started
        ends = last_row[own] == index
        is_closed = ends and row.tone != "open"
        pieces = [
            Piece(*place, waiting[bar], bar is own and begins, bar is own and is_closed)
            for place, bar in sorted(occupant.items(), key=lambda pair: pair[0])
        ]
        found.append(Bars(pieces, places[own][1] if own else None, len(places)))
        if own and ends:
            del occupant[places.pop(own)]
        elif own and row.waits:
            waiting[own] = True
    return found
