"""`explore`: the toggles and grid of an explorer, as widgets."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ipywidgets
from markupsafe import Markup

from retrylab.course.model import Explorer, Outcome, Setting
from retrylab.draw.markup import Figure, prose
from retrylab.errors import LabError
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.experiments import run_experiments
from retrylab.grading.fields import expect
from retrylab.notebook import boards, lookup
from retrylab.notebook.live import progress
from retrylab.notebook.widgets import WidgetWithFallback, column, html_widget, plain, show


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
            labels = [(plain(option), option) for option in options]
            toggle = ipywidgets.ToggleButtons(options=labels, style={"button_width": "auto"})
            toggle.observe(self._toggled, "value")
            self._toggles.append(toggle)
            controls += [html_widget(Markup("<b>{}</b>").format(prose(name))), toggle]
        # Unseen, and no tab stop. A widget can be scrolled to only by giving it the focus.
        self._top = ipywidgets.Button(description="Toggles", tabbable=False).add_class("rl-top")
        grid = map(self._table, boards.tables(explorer, runs))
        self.widget = column(self._top, *controls, self._panel, *grid)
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
        caption = html_widget(Markup("<b>{}</b>").format(prose(table.caption)))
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
            show(self._panel, Markup('<p class="rl-say open">{}</p>').format(str(error)))
            return
        self._runs[setting] = run
        self._label(setting)
        if setting == self._setting:
            self._draw(setting, "Ran on the worker just now")

    def _draw(self, setting: Setting, origin: str) -> None:
        show(self._panel, boards.panel(self._explorer, self._runs[setting], origin))
