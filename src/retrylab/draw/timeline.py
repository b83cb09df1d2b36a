"""The timeline: a sequence diagram of one trace, with its summary and the worker's log."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike

from markupsafe import Markup

from retrylab.draw import problems, summary
from retrylab.draw.bars import MOST_COLUMNS, Bars, bars_of
from retrylab.draw.diagram import HEIGHT, WIDTH, Diagram, Ending
from retrylab.draw.folding import Folding
from retrylab.draw.markup import Figure
from retrylab.draw.names import counted
from retrylab.draw.replay import replay
from retrylab.draw.rows import describe_trace
from retrylab.draw.states import states
from retrylab.draw.tree import tree
from retrylab.trace import events as ev
from retrylab.trace.text import printable
from retrylab.trace.trace import Trace


class Timeline:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._context = describe_trace(trace)
        names, self.rows = self._context.names, self._context.rows
        self._outcomes = summary.outcomes(trace, names)
        self._problems = problems.problems(trace, names)
        self._notes = problems.notes(trace)
        first = min(trace.tasks.values(), key=lambda sent: bool(sent.polls), default=None)
        self.task_id = first.task_id if first else ""
        self.title = names.without_ids(names.call(first)) if first else "Nothing was sent"
        if len(trace.tasks) > 1:
            self.title += f" and {counted(len(trace.tasks) - 1, 'more task')}"

    @property
    def attempts(self) -> int:
        return self.trace.task_starts

    @property
    def delays(self) -> list[float]:
        """The seconds that each retry asked for."""
        retries = (sent for attempt in self.trace.attempts for sent in attempt.retries_sent)
        return [sent.delay for sent in retries if not sent.polls]

    @property
    def errors(self) -> list[str]:
        """The exception or kill that ended each failed task, even with no result backend."""
        return list(self.trace.errors.values())

    @property
    def problems(self) -> list[str]:
        """A sentence for each problem, for a story cut short, and for each unfinished message."""
        unfinished = problems.unfinished(self.trace, self._context.names)
        return [*self._problems, *filter(None, [self.trace.problem]), *unfinished]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture, the text and the worker's log to one HTML file."""
        self.figure().save(path, self.title)

    @property
    def log(self) -> str:
        """The worker's own lines about these tasks."""
        place = {event: index for index, event in enumerate(self.trace.events)}
        # Whether a message was prefetched is a race, so a receipt with no row goes with its start.
        starts = {
            start.strand: place[start]
            for attempt in self.trace.attempts
            if not self._context.descriptions[attempt.events[0]].row
            for start in attempt.of(ev.Started)
        }
        lines = self.trace.of(ev.Logged)
        lines.sort(key=lambda line: max(place[line], starts.get(line.strand, 0)))
        return "\n".join(f"[{line.level}] {line.text}" for line in lines)

    def tree(self) -> Figure:
        """Draw the attempts as a tree, each beside the one that sent it."""
        return tree(self.trace)

    def states(self) -> Figure:
        """Draw the states that these tasks were in, with an arrow for each change."""
        return states(self.trace)

    def replay(self) -> Figure:
        """Draw the run one step at a time, on a picture of the caller, broker and worker."""
        return replay(self._context, self.title)

    def __repr__(self) -> str:
        return self._whole_text

    @cached_property
    def _whole_text(self) -> str:
        return printable("\n".join(self._text()))

    def _text(self) -> Iterator[str]:
        yield f"{self.title}  {self.task_id}"
        every_bars = bars_of(self.rows)
        most_bars = max((bars.count for bars in every_bars), default=0)
        workers = self.trace.workers if self._context.names.several_workers else []
        folding = self._folding
        gaps = {index: gap for gap in folding.gaps_in_text() for index in gap}
        for index, (row, bars) in enumerate(zip(self.rows, every_bars, strict=True)):
            if gap := gaps.get(index):
                yield from [f"{'':<33}... {folding.count(gap)}"] if index == gap.start else ()
                continue
            when = " " * 8 if row.seconds is None else f"+{row.seconds:.3f} s"
            measured = row.measured and f" ({row.measured})"
            gutter = _gutter(bars, most_bars)
            yield f"{when}  {row.lanes(workers, ' -> '):<21}  {gutter}{row.text}{measured}"
            for where, source in row.quotes:
                yield f"{'':<33}{gutter.replace('*', '|')}  {where}: {source}"
        yield ""
        yield from (f"{label + ':':<18}{text}" for label, text in self._outcomes.items())
        yield from (f"problem:          {each}" for each in problems.first_few(self._problems))
        yield from (f"note:             {note}" for note in self._notes)
        if self.trace.problem:
            yield f"cut short:        {self.trace.problem}"

    @cached_property
    def _folding(self) -> Folding:
        return Folding(self._context)

    def diagram(self, width: int, height: int = HEIGHT) -> Diagram:
        ending = Ending(self._outcomes, self._problems, self._notes, self.trace.problem)
        return Diagram(self._context, self._folding, ending, width, height)

    def markup(self, with_text: bool = False, width: int = WIDTH, height: int = HEIGHT) -> Markup:
        """Return the picture's HTML, with as many rows in view as fit in this many pixels."""
        diagram, text = self.diagram(width, height), repr(self) if with_text else ""
        chosen = diagram.select()
        return diagram.markup(
            chosen, title=self.title, task_id=self.task_id, log=self.log, text=text
        )

    def figure(self) -> Figure:
        return Figure(self.markup(with_text=True), repr(self), ("timeline",))

    def _repr_html_(self) -> str:
        return self.figure()._repr_html_()


def _gutter(bars: Bars, most_bars: int) -> str:
    """Draw overlapping bars as text: * is the row's own, | is running, and : is waiting."""
    if most_bars < 2:
        return ""
    marks = {piece.column: ":" if piece.waiting else "|" for piece in bars.pieces}
    if bars.own_column is not None:
        marks[bars.own_column] = "*"
    return "".join(f"{marks.get(c, ' ')} " for c in range(min(most_bars, MOST_COLUMNS)))
