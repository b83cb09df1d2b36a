"""Run the doctor's task as a lesson would, on a private runner or on one in a container."""

import os
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from retrylab.cells.local_servers import current_runner
from retrylab.errors import LabError
from retrylab.grading.experiment import Experiment
from retrylab.grading.experiments import run_experiments
from retrylab.learner.containers import container_lab
from retrylab.servers.client import URL_VARIABLE
from retrylab.testing.doctor import TASK, check_trace, explaining_failed_start

_CALL = "add.delay(2, 3).get(timeout=10)"
_ON_POSTGRES = """
app.conf.result_backend = "db+postgresql://"

@app.task
def add(x, y):
    return x + y
"""


def examine(docker: bool, postgres: bool = False) -> str:
    """Describe the worker that answered, or raise LabError."""
    code = TASK.read_text("utf-8")
    with ExitStack() as stack:
        if docker:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="retrylab-")))
            os.environ[URL_VARIABLE] = stack.enter_context(container_lab(folder)).url
            stack.enter_context(chdir(folder))
        with explaining_failed_start():
            [run] = run_experiments([Experiment(code, _CALL)])
        runner = current_runner()
        check_trace(run.trace, runner.celery, "make learn CELERY=…")
        return runner.describe() + (_examine_postgres() if postgres else "")


def _examine_postgres() -> str:
    [run] = run_experiments([Experiment(_ON_POSTGRES, f"assert {_CALL} == 5")])
    if problem := run.error or run.trace.problem:
        raise LabError(f"A result did not come back through PostgreSQL: {problem}")
    return " It can store results in PostgreSQL."
