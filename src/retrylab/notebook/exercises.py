"""`%%exercise`: grades a cell, and records the result."""

from markupsafe import Markup

from retrylab.draw.markup import Figure
from retrylab.errors import CellError, LabError
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result
from retrylab.hub import tracker
from retrylab.learner.progress import record_solved
from retrylab.notebook import lookup
from retrylab.notebook.live import LiveNote, progress
from retrylab.notebook.verdict import verdict_figure

# The magic is line 1 of its cell. This keeps our line numbers the same as the editor's.
MAGIC_LINE = "\n"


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
    return verdict_figure(verdict)
