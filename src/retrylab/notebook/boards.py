"""An explorer as plain HTML: radio buttons that switch panels, with no script."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from markupsafe import Markup

from retrylab.course.model import Explorer, Outcome, Setting
from retrylab.draw.markup import Figure, prose, render
from retrylab.draw.timeline import Timeline
from retrylab.grading.experiment import Run

# A stored explorer with more settings than this, and one caller for them all, is made lighter:
# it has that caller once, and no worker's logs.
MANY_SETTINGS = 25


class _WithoutLog(Timeline):
    @property
    def log(self) -> str:
        return ""


def explorer_board(explorer: Explorer, runs: Mapping[Setting, Run]) -> Figure:
    outcomes = {setting: explorer.outcome(run) for setting, run in runs.items()}
    callers = {_caller(run, with_output) for run in runs.values() for with_output in (True, False)}
    lean = len(runs) > MANY_SETTINGS and len(callers) == 1
    origin = "Recorded on a real worker"
    body = render(
        "explorer",
        toggles=other_toggles(explorer),
        layout=layout(runs),
        settings=list(runs),
        panels=[panel(explorer, runs[s], outcomes[s], origin, lean) for s in runs],
        outcomes=outcomes,
        grids=grids(explorer),
        start=lambda grid: opening_panel(runs[grid.settings[0]], lean),
        shared_caller=callers.pop() if lean else "",
        describe=describe,
    )
    lines = [f"{' | '.join(setting)}: {outcome.text}" for setting, outcome in outcomes.items()]
    return Figure(body, "\n".join(lines), ("board", "timeline"))


def layout(runs: Mapping[Setting, Run]) -> str:
    """Return the CSS class that puts the longer code, the caller's or the worker's, by the grid."""
    caller = max(run.experiment.caller.count("\n") for run in runs.values())
    worker = max(run.experiment.code.count("\n") for run in runs.values())
    return "rl-long-caller" if caller > worker else "rl-long-worker"


def panel(
    explorer: Explorer, run: Run, outcome: Outcome, origin: str, lean: bool = False
) -> Markup:
    """Draw a run: its outcome, its code and its timeline."""
    kind = _WithoutLog if lean else Timeline
    timeline = kind(run.trace).markup() if explorer.timeline and run.trace.tasks else ""
    code = _worker(run) + ("" if lean else _caller(run))
    return render("panel", outcome=outcome, origin=origin, code=code, timeline=timeline)


def opening_panel(run: Run, lean: bool = False) -> Markup:
    """Draw a run's code, and nothing of what happened."""
    code = _worker(run) + ("" if lean else _caller(run, with_output=False))
    return render("panel", outcome=None, code=code, timeline="")


def _worker(run: Run) -> Markup:
    code, options = run.experiment.code, run.experiment.options
    return render("listing", whose="worker", source=code, options=options, output="")


def _caller(run: Run, with_output: bool = True) -> Markup:
    output = with_output and run.printed + (run.error or "")
    return render(
        "listing", whose="caller", source=run.experiment.caller, options="", output=output
    )


@dataclass(frozen=True)
class Grid:
    """The settings of the first two toggles, for one option of each of the others."""

    options: Setting
    headings: list[tuple[str, Markup]]  # each with its CSS class
    rows: list[tuple[Markup, list[Setting]]]

    @property
    def settings(self) -> list[Setting]:
        return [setting for _, cells in self.rows for setting in cells]

    @property
    def columns(self) -> str:
        """The columns' widths in CSS. They are equal, or they would hint at the outcomes."""
        return f"var(--row-heads) repeat({len(self.rows[0][1])}, minmax(0, 1fr))"


def other_toggles(explorer: Explorer) -> dict[str, list[str]]:
    """Return the toggles that are neither the grid's rows nor its columns."""
    return {name: list(options) for name, options in list(explorer.toggles.items())[2:]}


def grids(explorer: Explorer) -> Iterator[Grid]:
    (rows_name, rows), *others = explorer.toggles.items()
    above, heads = others[0] if others else ("", ["Outcome"])
    columns = [(head,) for head in heads] if others else [()]
    named = [("rl-above", above), ("rl-corner", rows_name), *(("rl-head", h) for h in heads)]
    headings = [(kind, _heading(text)) for kind, text in named]
    for rest in itertools.product(*other_toggles(explorer).values()):
        cells = [(_heading(row), [(row, *column, *rest) for column in columns]) for row in rows]
        yield Grid(rest, headings, cells)


def _heading(text: str) -> Markup:
    """Format a heading, so that a long name in a narrow column breaks between its words."""
    return Markup(re.sub(r"(?<=[(=_])(?=\w)|(?<=[a-z])(?=[A-Z])", "<wbr>", prose(text)))


def describe(setting: Setting) -> str:
    """Name a cell of the grid, for someone who cannot see its row and column."""
    return ", ".join(setting).replace("`", "")
