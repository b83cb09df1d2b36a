"""`explore`: the toggles and grid of an explorer, as widgets."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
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
from retrylab.notebook.widgets import WidgetWithFallback, column, plain, show


@dataclass
class Progress:
    """What the learner has done with one explorer."""

    options: Setting  # of the toggles that choose a grid
    chosen: dict[Setting, Setting] = field(default_factory=dict)  # by the grid's options
    tried: set[Setting] = field(default_factory=set)
    shows_all: bool = False


# Shift+Enter after a click runs the cell again. An author may edit the settings between runs.
_progress: dict[tuple[str, tuple[Setting, ...]], Progress] = {}


@lookup.reporting_module_errors()
def explore(name: str) -> WidgetWithFallback | Figure:
    """Run every setting of one of a lesson's explorers, and show its grid."""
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
    so_far = _progress.setdefault((name, tuple(runs)), Progress(explorer.settings[0][2:]))
    live = LiveExplorer(explorer, runs, so_far)
    return WidgetWithFallback(live.widget, boards.explorer_board(explorer, runs))


class LiveExplorer:
    """A grid of buttons, each of which runs its setting again and shows the run."""

    def __init__(self, explorer: Explorer, runs: dict[Setting, Run], so_far: Progress) -> None:
        self._explorer, self._runs, self._so_far = explorer, dict(runs), so_far
        self._outcomes = {setting: explorer.outcome(run) for setting, run in runs.items()}
        self._grids = {grid.options: grid for grid in boards.grids(explorer)}
        self._thread = ThreadPoolExecutor(1)  # keeps the kernel free, and the runs in order
        self._drawing = threading.Lock()  # or a run that ends could draw over a later click
        self._panel = ipywidgets.HTML().add_class("rl-shown")
        self._cells: dict[Setting, Any] = {}
        self._toggles: list[Any] = []
        self._boxes = {options: self._grid(grid) for options, grid in self._grids.items()}
        board = ipywidgets.Box([self._bar(), *self._boxes.values(), self._panel])
        board.add_class("rl-explorer").add_class(boards.layout(runs))
        self.widget = column(board).add_class("rl")
        self._draw("Ran with this cell")

    def _bar(self) -> Any:
        controls = []
        toggles = boards.other_toggles(self._explorer).items()
        for (name, options), value in zip(toggles, self._so_far.options, strict=True):
            labels = [(plain(option), option) for option in options]
            toggle = ipywidgets.ToggleButtons(
                options=labels, value=value, style={"button_width": "auto"}
            )
            toggle.observe(self._toggled, "value")
            self._toggles.append(toggle)
            controls.append(ipywidgets.Box([ipywidgets.HTML(prose(name)), toggle]))
        show_all = ipywidgets.Checkbox(self._so_far.shows_all, description="Show all", indent=False)
        show_all.observe(self._show_all, "value")
        return ipywidgets.Box([*controls, show_all.add_class("rl-uncover")]).add_class("rl-bar")

    def _grid(self, grid: boards.Grid) -> Any:
        # Shared, because each widget would otherwise bring two more of its own.
        layout = ipywidgets.Layout(width="auto", height="auto")
        text = {"layout": layout, "style": ipywidgets.HTML.style.klass()}
        button = {"layout": layout, "style": ipywidgets.ButtonStyle()}
        parts = [ipywidgets.HTML(words, **text).add_class(kind) for kind, words in grid.headings]
        for row, settings in grid.rows:
            parts.append(ipywidgets.HTML(row, **text).add_class("rl-row"))
            for setting in settings:
                self._cells[setting] = cell = ipywidgets.Button(**button)
                cell.on_click(lambda _, setting=setting: self._pressed(setting))
                parts.append(cell)
        box = ipywidgets.GridBox(parts, layout={"grid_template_columns": grid.columns})
        return box.add_class("rl-grid")

    @property
    def _chosen(self) -> Setting | None:
        return self._so_far.chosen.get(self._so_far.options)

    def _toggled(self, _: object) -> None:
        with self._drawing:
            self._so_far.options = tuple(toggle.value for toggle in self._toggles)
            self._draw("An earlier result")

    def _show_all(self, change: dict[str, bool]) -> None:
        with self._drawing:
            self._so_far.shows_all = change["new"]
            self._label_cells()

    def _pressed(self, setting: Setting) -> None:
        with self._drawing:
            self._so_far.chosen[setting[2:]] = setting
            self._so_far.tried.add(setting)
            self._draw("An earlier result. Checking it on the worker…")
        self._thread.submit(self._run, setting)

    def _run(self, setting: Setting) -> None:
        if setting != self._chosen:  # another has been chosen since
            return
        try:
            with lookup.reporting_module_errors():
                [run] = run_experiments([self._explorer.experiment(*setting)])
                if run.trace.problem:
                    raise LabError(run.trace.problem)
                outcome = self._explorer.outcome(run)
                body = boards.panel(self._explorer, run, outcome, "Ran on the worker just now")
            self._runs[setting], self._outcomes[setting] = run, outcome
        except Exception as error:  # nothing else would report what this thread raises
            text = str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"
            body = Markup('<p class="rl-outcome rl-say open">{}</p>').format(prose(text))
        with self._drawing:
            self._label_cells()
            if setting == self._chosen:
                show(self._panel, body)

    def _draw(self, origin: str) -> None:
        for options, box in self._boxes.items():
            box.layout.display = None if options == self._so_far.options else "none"
        self._label_cells()
        if self._chosen:
            run, outcome = self._runs[self._chosen], self._outcomes[self._chosen]
            show(self._panel, boards.panel(self._explorer, run, outcome, origin))
        else:
            first = self._grids[self._so_far.options].settings[0]
            show(self._panel, boards.opening_panel(self._runs[first]))

    def _label_cells(self) -> None:
        for setting, cell in self._cells.items():
            is_known = self._so_far.shows_all or setting in self._so_far.tried
            outcome = self._outcomes[setting] if is_known else Outcome("?")
            wanted = {outcome.tone if is_known else "untried", setting == self._chosen and "chosen"}
            with cell.hold_sync():
                cell.description = outcome.text
                cell.tooltip = f"{boards.describe(setting)}: {outcome.text}"
                for name in ("good", "bad", "open", "untried", "chosen"):
                    (cell.add_class if name in wanted else cell.remove_class)(name)
