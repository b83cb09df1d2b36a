"""Questions and explorers as plain HTML: radio buttons that switch panels, with no script."""

import itertools
from collections.abc import Mapping

from markupsafe import Markup

from retrylab.course.model import Explorer, Question, Setting
from retrylab.draw.markup import Figure, render
from retrylab.draw.timeline import Timeline
from retrylab.trace.experiment import Run


def question_board(question: Question) -> Figure:
    toggles = {question.text: [choice.text for choice in question.choices]}
    panels = {(index,): reply(question, index) for index in range(len(question.choices))}
    body = render("board", kind="question", toggles=toggles, panels=panels, first=None, below="")
    choices = [f"- {choice.text}" for choice in question.choices]
    return Figure(body, "\n".join([question.text, *choices]), ("board",))


def reply(question: Question, index: int) -> Markup:
    return render("reply", choice=question.choices[index])


def explorer_board(explorer: Explorer, runs: Mapping[Setting, Run]) -> Figure:
    panels = {
        explorer.positions(setting): panel(explorer, run, "Recorded on a real worker")
        for setting, run in runs.items()
    }
    body = render(
        "board",
        kind="explorer",
        toggles=explorer.toggles,
        panels=panels,
        first=next(iter(panels)),
        below=grid(explorer, runs),
    )
    lines = [f"{' | '.join(s)}: {explorer.outcome(run).text}" for s, run in runs.items()]
    return Figure(body, "\n".join(lines), ("board", "timeline"))


def panel(explorer: Explorer, run: Run, origin: str) -> Markup:
    timeline = Timeline(run.trace).markup() if explorer.timeline and run.trace.tasks else ""
    return render("panel", run=run, outcome=explorer.outcome(run), origin=origin, timeline=timeline)


def grid(explorer: Explorer, runs: Mapping[Setting, Run], chosen: Setting | None = None) -> Markup:
    """A table of the first two toggles, for each setting of the others."""
    (rows_name, rows), *others = explorer.toggles.items()
    columns = [(option,) for option in others[0][1]] if others else [()]
    return render(
        "grid",
        rows_name=rows_name,
        rows=rows,
        columns=columns,
        tables=list(itertools.product(*(options for _, options in others[1:]))),
        outcomes={setting: explorer.outcome(run) for setting, run in runs.items()},
        positions=explorer.positions,
        chosen=chosen,
    )
