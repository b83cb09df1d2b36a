"""An explorer as plain HTML: radio buttons that switch panels, with no script."""

import itertools
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from markupsafe import Markup

from retrylab.course.model import Explorer, Outcome, Setting
from retrylab.draw.markup import Figure, render
from retrylab.draw.timeline import Timeline
from retrylab.grading.experiment import Run


def explorer_board(name: str, explorer: Explorer, runs: Mapping[Setting, Run]) -> Figure:
    body = render(
        "explorer",
        key=f"s{zlib.crc32(name.encode()):x}-",  # for ids: short, and the same on every run
        toggles=explorer.toggles,
        settings=list(runs),
        neighbours=lambda toggle: neighbours(list(runs), toggle),
        panels=[panel(explorer, run, "Recorded on a real worker") for run in runs.values()],
        outcomes={setting: explorer.outcome(run) for setting, run in runs.items()},
        tables=tables(explorer, runs),
        describe=describe,
    )
    lines = [f"{' | '.join(s)}: {explorer.outcome(run).text}" for s, run in runs.items()]
    return Figure(body, "\n".join(lines), ("board", "timeline"))


def neighbours(settings: list[Setting], toggle: int) -> list[list[int]]:
    """Group the settings' numbers, so that each group differs only in that toggle."""
    groups: dict[Setting, list[int]] = {}
    for number, setting in enumerate(settings):
        groups.setdefault(setting[:toggle] + setting[toggle + 1 :], []).append(number)
    return list(groups.values())


def panel(explorer: Explorer, run: Run, origin: str) -> Markup:
    timeline = Timeline(run.trace).markup() if explorer.timeline and run.trace.tasks else ""
    return render("panel", run=run, outcome=explorer.outcome(run), origin=origin, timeline=timeline)


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]
    rows: dict[str, list[Setting]]
    is_a_repeat: bool  # of the table before, so that its caption is all that need be shown


def tables(explorer: Explorer, runs: Mapping[Setting, Run]) -> Iterator[Table]:
    """Lay out the grid: a table of the first two toggles, for each setting of the others."""
    (rows_name, rows), *others = explorer.toggles.items()
    columns = [(option,) for option in others[0][1]] if others else [()]
    headings = [rows_name, *(others[0][1] if others else ["Outcome"])]
    last = None
    for rest in itertools.product(*(options for _, options in others[1:])):
        cells = {row: [(row, *column, *rest) for column in columns] for row in rows}
        outcomes = [explorer.outcome(runs[setting]) for row in cells.values() for setting in row]
        if outcomes == last:
            yield Table(
                f"With {', '.join(rest)}, every outcome is the same.", headings, cells, True
            )
        else:
            caption = f"Every outcome with {', '.join(rest)}" if rest else "Every outcome"
            yield Table(caption, headings, cells, False)
        last = outcomes


def describe(setting: Setting, outcome: Outcome) -> str:
    """Describe a cell of the grid, for someone who cannot see its row and column."""
    return f"{', '.join(setting)}: {outcome.text}".replace("`", "")
