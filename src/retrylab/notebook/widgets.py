"""Questions and explorers: ipywidgets in a live notebook, and plain HTML everywhere else."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ipywidgets
from markupsafe import Markup

from retrylab.course.model import Explorer, Outcome, Question, Setting
from retrylab.draw.markup import Figure, prose
from retrylab.errors import LabError
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.experiments import run_experiments
from retrylab.grading.fields import expect
from retrylab.hub import tracker
from retrylab.notebook import boards, lookup
from retrylab.notebook.live import progress, styled

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass(repr=False)
class WidgetWithFallback:
    """An output with a widget for a live notebook, and plain HTML for the site and nbval."""

    widget: Any
    fallback: Figure

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {WIDGET_VIEW: self.widget._repr_mimebundle_()[WIDGET_VIEW], **styled(self.fallback)}


# Shift+Enter after a click on an answer runs the cell again. The same widget keeps that answer.
_asked: dict[str, tuple[Question, WidgetWithFallback]] = {}


def predict(name: str) -> WidgetWithFallback | Figure:
    """Ask one of a lesson's questions."""
    if note := lookup.note_if_dropped(name, "question"):
        return note
    question = lookup.find(name, Question)
    if name not in _asked or _asked[name][0] != question:  # its author may have edited it
        _asked[name] = question, _ask(name, question)
    return _asked[name][1]


def _ask(name: str, question: Question) -> WidgetWithFallback:
    heading = _html(Markup("<b>{}</b>").format(prose(question.text)))
    labels = [(_plain(choice.text), index) for index, choice in enumerate(question.choices)]
    choices = ipywidgets.RadioButtons(options=labels, value=None, layout={"width": "auto"})
    answer = ipywidgets.HTML()
    choices.observe(lambda c: _show(answer, boards.reply(question, c["new"])), "value")
    choices.observe(lambda c: tracker.voted(name, question.choices[c["new"]]), "value")
    return WidgetWithFallback(_column(heading, choices, answer), boards.question_board(question))


@lookup.reporting_module_errors()
def explore(name: str) -> WidgetWithFallback | Figure:
    """Run every setting of one of a lesson's explorers, and show its toggles."""
    if note := lookup.note_if_dropped(name, "explorer"):
        return note
    explorer = lookup.find(name, Explorer)
    experiments = [explorer.experiment(*setting) for setting in explorer.settings]
    are_experiments = all(isinstance(each, Experiment) for each in experiments)
    expect(explorer, "experiment", are_experiments, "a function that returns an `Experiment`")
    with progress("settings", len(experiments)) as advance:
        results = run_experiments(experiments, explorer.share_workers, advance)
    if problem := next((run.trace.problem for run in results if run.trace.problem), None):
        raise LabError(f"The explorer could not finish. {problem}")
    are_outcomes = all(isinstance(explorer.outcome(run), Outcome) for run in results)
    expect(explorer, "outcome", are_outcomes, "a function that returns an `Outcome`")
    runs = dict(zip(explorer.settings, results, strict=True))
    return WidgetWithFallback(
        LiveExplorer(explorer, runs).widget, boards.explorer_board(name, explorer, runs)
    )


class LiveExplorer:
    def __init__(self, explorer: Explorer, runs: dict[Setting, Run]) -> None:
        self._explorer = explorer
        self._runs = dict(runs)
        self._setting = explorer.settings[0]
        self._panel = ipywidgets.HTML()
        self._cells: dict[Setting, Any] = {}
        self._thread = ThreadPoolExecutor(1)  # keeps the kernel free, and the runs in order
        self._toggles = []
        controls = []
        for name, options in explorer.toggles.items():
            labels = [(_plain(option), option) for option in options]
            toggle = ipywidgets.ToggleButtons(options=labels, style={"button_width": "auto"})
            toggle.observe(self._toggled, "value")
            self._toggles.append(toggle)
            controls += [_html(Markup("<b>{}</b>").format(prose(name))), toggle]
        # Unseen, and no tab stop. A widget can be scrolled to only by giving it the focus.
        self._top = ipywidgets.Button(description="Toggles", tabbable=False).add_class("rl-top")
        grid = map(self._table, boards.tables(explorer, runs))
        self.widget = _column(self._top, *controls, self._panel, *grid)
        self._cells[self._setting].add_class("chosen")
        self._draw(self._setting, "Ran with this cell")

    def _table(self, table: boards.Table) -> Any:
        # Shared, because each widget would otherwise bring two more of its own.
        layout = ipywidgets.Layout(width="auto", height="auto")
        text = {"layout": layout, "style": ipywidgets.HTML.style.klass()}
        button = {"layout": layout, "style": ipywidgets.ButtonStyle()}
        parts = [ipywidgets.HTML(prose(heading), **text) for heading in table.headings]
        for row, settings in table.rows.items():
            parts.append(ipywidgets.HTML(prose(row), **text))
            for setting in settings:
                cell = self._cells[setting] = ipywidgets.Button(**button)
                cell.on_click(lambda _, setting=setting: self._pressed(setting))
                self._label(setting)
                parts.append(cell)
        columns = f"repeat({len(table.headings)}, minmax(min-content, max-content))"
        grid = ipywidgets.GridBox(parts, layout={"grid_template_columns": columns})
        caption = _html(Markup("<b>{}</b>").format(prose(table.caption)))
        shown = [caption] if table.is_a_repeat else [caption, grid]
        return ipywidgets.VBox(shown).add_class("rl").add_class("rl-cells")

    def _label(self, setting: Setting) -> None:
        cell, outcome = self._cells[setting], self._explorer.outcome(self._runs[setting])
        cell.description, cell.tooltip = outcome.text, boards.describe(setting, outcome)
        for tone in ("good", "bad", "open"):
            (cell.add_class if tone == outcome.tone else cell.remove_class)(tone)

    def _toggled(self, _: object) -> None:
        self._choose(tuple(toggle.value for toggle in self._toggles))

    def _pressed(self, setting: Setting) -> None:
        self._choose(setting)
        self._top.focus()  # scrolls to the setting, which is often a screen above the grid

    def _choose(self, setting: Setting) -> None:
        self._cells[self._setting].remove_class("chosen")
        self._cells[setting].add_class("chosen")
        self._setting = setting
        for toggle, option in zip(self._toggles, setting, strict=True):
            toggle.unobserve(self._toggled, "value")  # or the settings on the way would run too
            toggle.value = option
            toggle.observe(self._toggled, "value")
        self._draw(setting, "Its last run. Running it again on the worker…")
        self._thread.submit(self._run, setting)

    def _run(self, setting: Setting) -> None:
        if setting != self._setting:  # toggled again since
            return
        try:
            [run] = run_experiments([self._explorer.experiment(*setting)])
            if run.trace.problem:
                raise LabError(run.trace.problem)
        except LabError as error:
            _show(self._panel, Markup('<p class="rl-say open">{}</p>').format(str(error)))
            return
        self._runs[setting] = run
        self._label(setting)
        if setting == self._setting:
            self._draw(setting, "Ran on the worker just now")

    def _draw(self, setting: Setting, origin: str) -> None:
        _show(self._panel, boards.panel(self._explorer, self._runs[setting], origin))


def _plain(text: str) -> str:
    return text.replace("`", "")


def _show(widget: Any, body: Markup) -> None:
    widget.value = Figure(body, "", ("board", "timeline", "widgets"))._repr_html_()


def _html(body: Markup) -> Any:
    widget = ipywidgets.HTML()
    _show(widget, body)
    return widget


def _column(*children: Any) -> Any:
    return ipywidgets.VBox(children).add_class("rl-live")
