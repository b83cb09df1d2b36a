"""`%%exercise`: grades a cell, and records the result."""

from IPython import display as ipython

from retrylab.draw.markup import Figure
from retrylab.errors import CellError
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result
from retrylab.hub import tracker
from retrylab.notebook import lookup
from retrylab.notebook.live import LiveNote, progress
from retrylab.notebook.review import offer_review
from retrylab.notebook.solved import save_and_report
from retrylab.notebook.verdict import verdict_figure

# The magic is line 1 of its cell. This keeps our line numbers the same as the editor's.
MAGIC_LINE = "\n"


@lookup.reporting_module_errors()
def exercise(line: str, cell: str) -> Figure | None:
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
    if verdict.result is not Result.PASSED:
        return verdict_figure(verdict)
    ipython.display(verdict_figure(verdict))  # type: ignore[no-untyped-call]
    LiveNote().show(save_and_report(name))
    LiveNote().show(offer_review(name))
    return None
