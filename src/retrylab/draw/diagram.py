"""Lay out a timeline's picture, so that it opens within `HEIGHT`.

The sizes here are those of timeline.css, which also cuts each text off at the number of lines
that it is given here. So the bound holds in any font.
"""

import itertools
import math
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any

from markupsafe import Markup

from retrylab.draw.bars import MOST_COLUMNS, bars_of
from retrylab.draw.clock import clock_time
from retrylab.draw.description import Context
from retrylab.draw.folding import Folding, Selection, kind_of, kinds_first
from retrylab.draw.markup import render
from retrylab.draw.names import counted
from retrylab.draw.row import Lane, Rank, Row
from retrylab.draw.summary import LISTED
from retrylab.trace import events as ev

WIDTH, HEIGHT = 900, 600
MOST_WORKERS = 4  # any more share the last column

_LINE = 16
_LETTER = 6.9  # in a wide font
_BOLD = 1.15
_FRAME = 68  # the borders, the title, the margins around the rows, and the last line
_NARROW = 600
_LABELS = {Lane.bookkeeping: "your bookkeeping", Lane.backend: "result backend"}
_ROOM_AFTER = {Lane.caller: 14, Lane.queue: 20, Lane.worker: 30}
_ROOM = 24


@dataclass(frozen=True)
class Ending:
    """What is said beneath the rows."""

    outcomes: dict[str, str]
    problems: list[str]
    notes: list[str]
    cut_short: str | None


@dataclass
class Sentence:
    text: str
    tone: str
    lines: int = 0  # that it has as the picture opens; with none it is folded


@dataclass
class Column:
    lane: Lane
    label: str
    workers: list[str] = field(default_factory=list)
    at: int = 0  # percent of the way from the first column to the right margin


class Diagram:
    def __init__(
        self, context: Context, folding: Folding, ending: Ending, width: int, height: int
    ) -> None:
        self._most_height = height
        self._ending, self._names = ending, context.names
        self.folding, self.rows = folding, context.rows
        self._workers = context.trace.workers if context.names.several_workers else []
        self._bars = bars_of(self.rows, self._workers[:MOST_WORKERS])
        pieces = (piece for bars in self._bars for piece in bars.pieces)
        self._beside = max((piece.column for piece in pieces), default=0)
        self._width = width - 26
        self._span = self._width - 1.6 * min(max(62, self._width * 0.12), 96)
        self._columns = list(self._used_columns())
        room = [_ROOM_AFTER.get(column.lane, _ROOM) for column in self._columns]
        # Most is said beside the workers, so the first of them is well to the left.
        total = max(sum(room[:-1]), 88)
        for column, before in zip(self._columns, itertools.accumulate([0, *room]), strict=False):
            is_last = column is self._columns[-1] and column.lane > Lane.worker
            column.at = 100 if is_last else round(100 * before / total)
        self._head_room = round(100 * _ROOM / total)
        by_arguments = self._names.by_arguments
        self._outcomes = {label: by_arguments(text) for label, text in ending.outcomes.items()}
        self._skipped = self._outcomes.pop("time skipped", "")
        # They share a line if they can. Otherwise each has lines of its own.
        letters = sum(max(len(label), len(text)) + 3 for label, text in self._outcomes.items())
        self._outcome_lines = {
            label: _lines(text, (self._width - 124) / _BOLD, 2)
            for label, text in self._outcomes.items()
            if letters * _LETTER * _BOLD > self._width
        }
        self._sentences = self._fit_sentences()

    def _used_columns(self) -> Iterator[Column]:
        used = {lane for row in self.rows for lane in (row.source, row.target) if lane is not None}
        for lane in sorted(used):
            if lane is not Lane.worker or not self._workers:
                yield Column(lane, _LABELS.get(lane, lane.name))
                continue
            own, rest = self._workers[: MOST_WORKERS - 1], self._workers[MOST_WORKERS - 1 :]
            for names in filter(None, [*([name] for name in own), rest]):
                label = f"{len(names)} more" if names[1:] else _short(names[0], self._workers)
                yield Column(lane, label, names)

    def _fit_sentences(self) -> list[Sentence]:
        """Give lines to the first problem of each kind, then to other problems and to notes."""
        ending, room = self._ending, 4 if self._width < _NARROW else 6
        sentences = [Sentence(ending.cut_short, "open")] if ending.cut_short else []
        problems = map(
            self._names.by_arguments, kinds_first(ending.problems, kind_of)[: LISTED + 1]
        )
        sentences += [Sentence(text, "bad") for text in problems]
        sentences += [Sentence(text, "") for text in ending.notes]
        for sentence in sentences[:4]:
            lines = _lines(sentence.text, self._width - 36, 3)
            sentence.lines = lines if lines <= room else 0
            room -= sentence.lines
        return sentences

    def select(self, pinned: Collection[int] = (), barred: Collection[int] = ()) -> Selection:
        """Choose the rows that fit in the height that the other parts leave."""
        heads = 28 if self._span * self._head_room / 100 >= 135 else 42
        outcomes = 16 + (sum(self._outcome_lines.values()) or 2) * _LINE
        sentences = sum(each.lines * _LINE + 9 for each in self._sentences if each.lines)
        budget = self._most_height - _FRAME - heads - outcomes - sentences
        return self.folding.select(budget, self._height, pinned, barred)

    def _height(self, row: Row, quoted: bool) -> int:
        quotes = self._quote_lines(row) if quoted else []
        is_boxed = row.quotes or row.tone not in ("", "start")
        padding = 8 if row.target is not None else 10 if is_boxed else 4
        return (self._text_lines(row) + sum(quotes)) * _LINE + padding + 4 * row.starts

    def _room(self, row: Row, leftwards: bool) -> float:
        """Return the pixels of width that a row's text has."""
        left, right = self._ends(row)
        room = (right if leftwards else 100 - left) * self._span / 100 + 20 - 12 * self._beside
        return room - 26 * (row.tone not in ("", "start"))

    def _text_lines(self, row: Row) -> int:
        room = self._room(row, self._is_leftwards(row))
        return _lines(
            self._text(row), room / (_BOLD if row.tone or row.rank is Rank.fault else 1), 3
        )

    def _quote_lines(self, row: Row) -> list[int]:
        """Return the lines for each quote. Those between the first and the last are folded."""
        room = self._room(row, self._is_leftwards(row))
        if self._width < _NARROW:  # the box has the whole width, and smaller letters
            room = (self._width - 76) * 1.1
        lines = [_lines(" ".join(quote), room, 2) for quote in row.quotes]
        return [count * (nth in (0, len(lines) - 1)) for nth, count in enumerate(lines)]

    def _is_leftwards(self, row: Row) -> bool:
        """Whether its text goes to the left of its column, for want of room on the right."""
        is_long = len(self._text(row)) * _LETTER * _BOLD > self._room(row, leftwards=False)
        return (is_long or bool(row.quotes)) and self._ends(row)[0] > 55

    def _text(self, row: Row) -> str:
        text = row.text
        if isinstance(row.event, ev.Published) and self._names.is_named_by_arguments(row.event):
            text = text.replace(f" as {self._names.number(row.event)}", "")
        return self._names.by_arguments(text)

    def _column(self, lane: Lane, worker: str) -> Column:
        in_lane = [column for column in self._columns if column.lane is lane]
        return next((column for column in in_lane if worker in column.workers), in_lane[0])

    def _ends(self, row: Row) -> list[int]:
        lanes = row.source, row.source if row.target is None else row.target
        return sorted(self._column(lane, row.worker).at for lane in lanes)

    def _items(self, chosen: Selection, parting: int | None) -> Iterator[dict[str, Any]]:
        gaps = {gap.stop - 1: gap for gap in self.folding.gaps(chosen.rows)}
        last_time = last_time_in_view = ""
        for index, (row, bars) in enumerate(zip(self.rows, self._bars, strict=True)):
            time, in_view = clock_time(row.time), index in chosen.rows
            left, right = self._ends(row)
            lanes = sorted(lane for lane in (row.source, row.target) if lane is not None)
            is_arrow, lines = len(lanes) > 1, self._text_lines(row) if in_view else 1
            classes = {
                "note": not is_arrow,
                "back": is_arrow and row.source is lanes[1],
                "wl": lanes[0] is Lane.worker,
                "wr": is_arrow and lanes[1] is Lane.worker,
                "leftwards": self._is_leftwards(row),
                row.tone: bool(row.tone),
                "fault": row.rank is Rank.fault and not row.tone,
                "stored": row.tone == "bad" and getattr(row.event, "stored", False),
                "more": not in_view,
                "bare": in_view and bool(row.quotes) and index not in chosen.quoted,
                "parting": index == parting,
            }
            style = {"a": left, "b": right, "own": bars.own_column, "n": lines * (lines > 1)}
            yield {
                "row": row,
                "text": self._text(row),
                "quotes": list(zip(row.quotes, self._quote_lines(row), strict=True)),
                "lanes": row.lanes(self._workers, " → "),
                "classes": " ".join(name for name, applies in classes.items() if applies),
                "style": ";".join(f"--{name}:{value}" for name, value in style.items() if value),
                "time": time if time != (last_time_in_view if in_view else last_time) else "",
                "pieces": bars.pieces,
                "gap": self.folding.count(gaps[index]) if index in gaps else "",
            }
            last_time, last_time_in_view = time, time if in_view else last_time_in_view

    def markup(self, chosen: Selection, parting: int | None = None, **values: str) -> Markup:
        """Draw it. `values` are its title, label, task_id, log and text."""
        folded = [index for index in range(len(self.rows)) if index not in chosen.rows]
        unsaid = len(self._ending.problems) - sum(
            each.tone == "bad" for each in self._sentences if each.lines
        )
        notes = sum(not each.tone and not each.lines for each in self._sentences)
        handled = [index for index in folded if self.rows[index].is_handled]
        counts = {"more problem": unsaid, "note": notes, "row": len(folded)}
        count = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
        most_bars = max((bars.count for bars in self._bars), default=0)
        return render(
            "timeline",
            **dict.fromkeys(["label", "log", "text"], "") | values,
            columns=self._columns,
            worker_columns=[column for column in self._columns if column.lane is Lane.worker],
            head_room=self._head_room,
            beside=self._beside,
            most_bars=most_bars if most_bars > MOST_COLUMNS else 0,
            items=list(self._items(chosen, parting)),
            folded=count + (f", with {self.folding.count(handled)}" if handled else ""),
            outcomes=self._outcomes,
            outcome_lines=self._outcome_lines,
            skipped=self._skipped,
            sentences=self._sentences,
            unlisted=max(0, len(self._ending.problems) - LISTED - 1),
        )


def _lines(text: str, pixels: float, most: int) -> int:
    letters = max(int(pixels / _LETTER), 1)
    lines = textwrap.wrap(text[: letters * most], letters, break_long_words=False)
    return min(sum(math.ceil(len(line) / letters) for line in lines) or 1, most)


def _short(name: str, names: list[str]) -> str:
    """Drop a long start that the workers' names share, since a column's head cuts off the end."""
    shared = len(commonprefix(names))  # noqa: RUF071 (names, not paths)
    return f"…{name[shared - 2 :]}" if shared > 5 and len(names) > 1 else name
