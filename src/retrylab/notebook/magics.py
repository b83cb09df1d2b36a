"""`%load_ext retrylab` and `%%worker`."""

import os
from typing import Any

from markupsafe import Markup

from retrylab import notices
from retrylab.cells.modules import edited_but_kept
from retrylab.cells.session import session
from retrylab.draw.crash import CrashReport
from retrylab.draw.markup import Figure
from retrylab.draw.timeline import Timeline
from retrylab.hub import NOTICE, tracker
from retrylab.notebook.exercises import MAGIC_LINE, exercise
from retrylab.notebook.live import LiveNote, live_notice, progress, styled
from retrylab.notebook.questions import predictions
from retrylab.testing.crash_test import show_progress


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
    formatter.for_type(CrashReport, lambda report: styled(report.figure(hide_marks=True)))
    show_progress.append(progress)
    notices.places.append(live_notice)
    for magic in (worker, exercise):
        magic.__dict__["_ipython_magic_no_var_expand"] = True  # "$" and "{" stay text
        shell.register_magic_function(magic, "cell")
    shell.events.register("post_run_cell", keep_events)
    shell.events.register("pre_run_cell", predictions.before_cell)
    shell.events.register("post_run_cell", predictions.after_cell)
    shell.display_pub.store_display_history = True  # a question may be answered by `display()`
    LiveNote().show(Markup("<small>{}</small>").format(lab.describe()))
    if tracker.on_a_hub():
        LiveNote().show(Markup("<small>{}</small>").format(NOTICE))
        shell.events.register("pre_run_cell", tracker.ran_a_cell)
        tracker.ran_a_cell()
