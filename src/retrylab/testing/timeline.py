"""`timeline(result)`: wait for a task to settle, and draw what happened."""

from typing import Any

from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.testing.handles import handles_in
from retrylab.testing.lab import lab_or_none
from retrylab.testing.project_lab import ProjectLab
from retrylab.trace.trace import Trace


def timeline(*results: Any, wait: float | None = None) -> Timeline:
    """Show these tasks, their retries and the tasks that they sent.

    Takes results or ids; with none, it shows everything since the worker started. Waits up to
    `wait` seconds for them to settle; 0 shows the story so far. It also takes the run that an
    explorer or a grader is given.
    """
    if len(results) == 1 and isinstance(getattr(results[0], "trace", None), Trace):
        return Timeline(results[0].trace)
    lab, block = lab_or_none(), ProjectLab.latest
    if block and (not lab or block.knows(handles_in(results))):
        lab = block  # which stays readable after it has ended, in a notebook too
    if not lab:
        raise LabError(
            "timeline needs a worker: call it inside `with real_worker(app):`, or in a notebook"
            " after `%load_ext retrylab`."
        )
    return lab.timeline(*results, wait=wait)
