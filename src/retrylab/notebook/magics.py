"""`%load_ext retrylab`, `%%worker` and `%%exercise`."""

import os
from typing import Any

from markupsafe import Markup

from retrylab import notices
from retrylab.cells.modules import edited_but_kept
from retrylab.cells.session import session
from retrylab.draw.crash import CrashReport
from retrylab.draw.markup import Figure, render
from retrylab.draw.timeline import Timeline
from retrylab.errors import CellError, LabError
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result
from retrylab.hub import NOTICE, tracker
from retrylab.learner.progress import record_solved
from retrylab.notebook import lookup
from retrylab.notebook.live import LiveNote, live_notice, progress, styled
from retrylab.notebook.verdict import verdict_figure
from retrylab.testing.crash_test import show_progress

# The magic is line 1 of its cell. This keeps our line numbers the same as the editor's.
MAGIC_LINE = "\n"


def load_ipython_extension(shell: Any) -> None:
    def worker(line: str, cell: str) -> None:
        """Run this cell here and in a fresh Celery worker. Takes `celery worker` options."""
        # IPython counts a cell as it begins, so the count is already the next cell's.
        shell.push(session.run_cell(line, MAGIC_LINE + cell, shell.execution_count - 1))
        if edited := edited_but_kept():
            print(
                f"The worker runs your edits to {', '.join(edited)}. Django cannot load a project"
                " twice, so restart the kernel for this notebook to see them too."
            )

    def keep_events(_: object) -> None:
        session.lab.reader.catch_up()  # so that timelines outlive Redis

    lab = session.connect()
    # A kernel runs cells inside an event loop, where Django would refuse every query.
    os.environ.setdefault("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    formatter = shell.display_formatter.mimebundle_formatter
    formatter.for_type(Figure, styled)
    formatter.for_type(Timeline, lambda timeline: styled(timeline.figure()))
    formatter.for_type(CrashReport, lambda report: styled(report.figure()))
    show_progress.append(progress)
    notices.places.append(live_notice)
    for magic in (worker, exercise):
        magic.__dict__["_ipython_magic_no_var_expand"] = True  # "$" and "{" stay text
        shell.register_magic_function(magic, "cell")
    shell.events.register("post_run_cell", keep_events)
    LiveNote().show(Markup("<small>{}</small>").format(lab.describe()))
    if tracker.on_a_hub():
        LiveNote().show(Markup("<small>{}</small>").format(NOTICE))
        shell.events.register("pre_run_cell", tracker.ran_a_cell)
        tracker.ran_a_cell()


@lookup.reporting_module_errors()
def exercise(line: str, cell: str) -> Figure:
    """Run this cell on workers of its own, in each of the exercise's situations, and judge it."""
    name = line.strip().replace("_", "-")
    if note := lookup.note_if_dropped(name, "exercise"):
        return note
    found = lookup.find(name, Exercise)
    with progress("situations", len(found.situations)) as advance:
        try:
            verdict = check(found, MAGIC_LINE + cell, advance)
        except (CellError, KeyboardInterrupt):  # it did not load, or the learner gave up on it
            tracker.tried(name, cell, Result.FAILED)
            raise
    tracker.tried(name, cell, verdict.result)
    if verdict.result is Result.PASSED:
        try:
            record_solved(name)
        except LabError as error:
            LiveNote().show(Markup("<b>Your progress was not saved.</b> {}").format(str(error)))
    LiveNote().show(render("reveal"))
    return verdict_figure(verdict)
