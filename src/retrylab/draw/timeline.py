"""The timeline: a sequence diagram of one trace, with its summary and the worker's log."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike

from markupsafe import Markup

from retrylab.draw import problems, summary
from retrylab.draw.bars import MOST_COLUMNS, Bars, bars_of
from retrylab.draw.markup import Figure, render
from retrylab.draw.names import counted
from retrylab.draw.replay import replay
from retrylab.draw.row import Lane, Row
from retrylab.draw.rows import describe_trace
from retrylab.draw.states import states
from retrylab.draw.tree import tree
from retrylab.trace import events as ev
from retrylab.trace.text import printable
from retrylab.trace.trace import Trace

# With more attempts than this, the picture folds all but the first three and the last two.
UNFOLDED_ATTEMPTS = 8

Line = tuple[Row, Bars]


class Timeline:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._context = describe_trace(trace)
        names, rows = self._context.names, self._context.rows
        self._workers = trace.workers if names.several_workers else []
        self._lines = list(zip(rows, bars_of(rows, self._workers), strict=True))
        self._most_bars = max((bars.count for _, bars in self._lines), default=0)
        self._outcomes = summary.outcomes(trace, names)
        self._problems = problems.problems(trace, names)
        self._notes = problems.notes(trace)
        first = min(trace.tasks.values(), key=lambda sent: bool(sent.polls), default=None)
        self._task_id = first.task_id if first else ""
        self._title = names.without_ids(names.call(first)) if first else "Nothing was sent"
        if len(trace.tasks) > 1:
            self._title += f" and {counted(len(trace.tasks) - 1, 'more task')}"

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
        self.figure().save(path, self._title)

    @property
    def log(self) -> str:
        """The worker's own lines about these tasks."""
        return "\n".join(f"[{line.level}] {line.text}" for line in self.trace.of(ev.Logged))

    def tree(self) -> Figure:
        """Draw the attempts as a tree, each beside the one that sent it."""
        return tree(self.trace)

    def states(self) -> Figure:
        """Draw the states that these tasks were in, with an arrow for each change."""
        return states(self.trace)

    def replay(self) -> Figure:
        """Draw the run one step at a time, on a picture of the caller, broker and worker."""
        return replay(self._context, self._title)

    def __repr__(self) -> str:
        return self._whole_text

    @cached_property
    def _whole_text(self) -> str:
        return printable("\n".join(self._text()))

    def _text(self) -> Iterator[str]:
        yield f"{self._title}  {self._task_id}"
        for row, bars in self._lines:
            when = " " * 8 if row.seconds is None else f"+{row.seconds:.3f} s"
            lanes = " -> ".join(
                row.worker if lane is Lane.worker and row.worker in self._workers else lane.name
                for lane in (row.source, row.target)
                if lane is not None
            )
            measured = row.measured and f" ({row.measured})"
            gutter = self._gutter(bars)
            yield f"{when}  {lanes:<21}  {gutter}{row.text}{measured}"
            for where, source in row.quotes:
                yield f"{'':<33}{gutter.replace('*', '|')}  {where}: {source}"
        yield ""
        yield from (f"{label + ':':<18}{text}" for label, text in self._outcomes.items())
        yield from (f"problem:          {each}" for each in problems.first_few(self._problems))
        yield from (f"note:             {note}" for note in self._notes)
        if self.trace.problem:
            yield f"cut short:        {self.trace.problem}"

    def _gutter(self, bars: Bars) -> str:
        """Draw overlapping bars as text: * is the row's own, | is running, and : is waiting."""
        if self._most_bars < 2:
            return ""
        marks = {piece.column: ":" if piece.waiting else "|" for piece in bars.pieces}
        if bars.own_column is not None:
            marks[bars.own_column] = "*"
        return "".join(f"{marks.get(c, ' ')} " for c in range(min(self._most_bars, MOST_COLUMNS)))

    def markup(self, with_text: bool = False) -> Markup:
        head, folded, tail = self._folded()
        used = {lane for row, _ in self._lines for lane in (row.source, row.target)}
        return render(
            "timeline",
            title=self._title,
            task_id=self._task_id,
            lanes=[lane for lane in Lane if lane in used],
            unused=[lane for lane in Lane if lane not in used],
            columns=min(self._most_bars, MOST_COLUMNS),
            most_bars=self._most_bars,
            workers=self._workers,
            head=head,
            folded=folded,
            folded_attempts=sum(row.starts for row, _ in folded),
            folded_faults=sum(row.tone == "bad" for row, _ in folded),
            tail=tail,
            outcomes=self._outcomes,
            problems=problems.first_few(self._problems),
            notes=self._notes,
            cut_short=self.trace.problem,
            log=self.log,
            text=repr(self) if with_text else "",
        )

    def _folded(self) -> tuple[list[Line], list[Line], list[Line]]:
        lines = self._lines
        starts = [index for index, (row, _) in enumerate(lines) if row.starts]
        if len(starts) <= UNFOLDED_ATTEMPTS:
            return lines, [], []
        return lines[: starts[3]], lines[starts[3] : starts[-2]], lines[starts[-2] :]

    def figure(self) -> Figure:
        return Figure(self.markup(with_text=True), repr(self), ("timeline",))

    def _repr_html_(self) -> str:
        return self.figure()._repr_html_()
