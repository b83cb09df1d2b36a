"""The bars on the worker's line: one for each delivery, from its first row to its last."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from retrylab.draw.row import Row
from retrylab.trace.attempt import Attempt

MOST_COLUMNS = 8  # any more share the last
COLOURS = 4


@dataclass(frozen=True)
class Piece:
    """The part of one bar that lies in one row."""

    column: int
    waiting: bool
    begins: bool = False
    ends: bool = False
    colour: int = 0  # that of its worker

    def __html__(self) -> str:
        marks = {"w": self.waiting, "b": self.begins, "e": self.ends}
        marks[f"k{self.colour}"] = bool(self.colour)
        classes = " ".join(name for name, present in marks.items() if present)
        column = f' style="--c:{self.column}"' if self.column else ""
        return f'<i class="{classes}"{column}></i>'.replace(' class=""', "")


@dataclass(frozen=True)
class Bars:
    """The bars that cross one row."""

    pieces: list[Piece]
    own_column: int | None  # of the row's attempt
    gap: list[Piece]  # the empty row that follows a wait
    count: int


def bars_of(rows: list[Row], workers: Sequence[str] = ()) -> list[Bars]:
    """Lay out the bars for each row. Two bars overlap only where their rows are interleaved."""
    last_row = {row.attempt: index for index, row in enumerate(rows)}
    columns: dict[Attempt, int] = {}
    occupant: dict[int, Attempt] = {}
    waiting: dict[Attempt, bool] = {}
    started = set()
    colours = {name: index % COLOURS for index, name in enumerate(workers)}
    found = []
    for index, row in enumerate(rows):
        own = row.attempt
        begins = own not in columns or row.starts
        if own:
            if own not in columns:
                free = next(column for column in itertools.count() if column not in occupant)
                columns[own] = min(free, MOST_COLUMNS - 1)
            occupant[columns[own]] = own
            if row.starts:
                started.add(own)
            if row.tone != "open":
                waiting[own] = own not in started
        ends = last_row[own] == index
        pieces = [
            Piece(
                column,
                waiting[bar],
                bar is own and begins,
                bar is own and ends and row.tone != "open",
                colours.get(bar.worker, 0),
            )
            for column, bar in sorted(occupant.items(), key=lambda pair: pair[0])
        ]
        count = len(columns)
        own_column = columns[own] if own else None
        if own and ends:
            del occupant[columns.pop(own)]
        elif own and row.waits:
            waiting[own] = True
        gap = [
            Piece(column, waiting[bar], colour=colours.get(bar.worker, 0))
            for column, bar in (occupant.items() if row.waits else ())
        ]
        found.append(Bars(pieces, own_column, gap, count))
    return found
