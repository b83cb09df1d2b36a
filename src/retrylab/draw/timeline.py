"""The timeline: a sequence diagram of one trace, with its verdict and the worker's log."""

from collections.abc import Iterator

from markupsafe import Markup

from retrylab.draw.markup import Figure, render
from retrylab.draw.names import Names
from retrylab.draw.rows import Lane, Row, rows_of
from retrylab.draw.summary import accounts, disagreements
from retrylab.draw.tree import tree
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

# With more attempts than this, the picture folds all but the first three and the last two.
UNFOLDED_ATTEMPTS = 8


class Timeline:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        names = Names(trace)
        self._rows = rows_of(trace, names)
        self._accounts = accounts(trace, names)
        self._warnings = disagreements(trace, names)
        first = next(iter(trace.tasks.values()), None)
        self._task_id = first.task_id if first else ""
        self._title = names.without_ids(names.call(first)) if first else "Nothing was sent"
        if others := max(0, len(trace.tasks) - 1):
            self._title += f" and {others} more task{'s' * (others > 1)}"

    @property
    def log(self) -> str:
        """The worker's own lines about these tasks."""
        return "\n".join(f"[{line.level}] {line.text}" for line in self.trace.of(ev.Logged))

    def tree(self) -> Figure:
        """The same attempts, each beside the one that sent it."""
        return tree(self.trace)

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{self._title}  {self._task_id}"
        for row in self._rows:
            when = " " * 8 if row.seconds is None else f"+{row.seconds:.3f} s"
            lanes = row.source.name + ("" if row.target is None else f" -> {row.target.name}")
            yield f"{when}  {lanes:<21}  {row.text}"
            yield from (f"{'':<35}{where}: {source}" for where, source in row.quotes)
        yield ""
        yield from (f"{label + ':':<18}{text}" for label, text in self._accounts.items())
        yield from (f"disagreement:     {warning}" for warning in self._warnings)
        if self.trace.problem:
            yield f"cut short:        {self.trace.problem}"

    def markup(self, with_text: bool = False) -> Markup:
        head, folded, tail = self._folded()
        return render(
            "timeline",
            title=self._title,
            task_id=self._task_id,
            lanes=list(Lane),
            head=head,
            folded=folded,
            folded_attempts=sum(row.tone == "start" and bool(row.target) for row in folded),
            tail=tail,
            accounts=self._accounts,
            warnings=self._warnings,
            problem=self.trace.problem,
            log=self.log,
            text=repr(self) if with_text else "",
        )

    def _folded(self) -> tuple[list[Row], list[Row], list[Row]]:
        rows = self._rows
        starts = [index for index, row in enumerate(rows) if row.tone == "start" and row.target]
        if len(starts) <= UNFOLDED_ATTEMPTS:
            return rows, [], []
        return rows[: starts[3]], rows[starts[3] : starts[-2]], rows[starts[-2] :]

    def _repr_html_(self) -> str:
        return Figure(self.markup(with_text=True), "", ("timeline",))._repr_html_()
