"""Run the doctor's task as a lesson would, on a private runner or on one in a container."""

import os
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from retrylab.cells.local_servers import current_runner
from retrylab.grading.experiment import Experiment
from retrylab.grading.experiments import run_experiments
from retrylab.learner.containers import container_lab
from retrylab.servers.client import URL_VARIABLE
from retrylab.testing.doctor import TASK, check_trace, explaining_failed_start


def examine(docker: bool) -> str:
    """Describe the worker that answered, or raise LabError."""
    code = TASK.read_text("utf-8")
    with ExitStack() as stack:
        if docker:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="retrylab-")))
            os.environ[URL_VARIABLE] = stack.enter_context(container_lab(folder)).url
            stack.enter_context(chdir(folder))
        with explaining_failed_start():
            [run] = run_experiments([Experiment(code, "add.delay(2, 3).get(timeout=10)")])
        runner = current_runner()
        check_trace(run.trace, runner.celery, "make learn CELERY=…")
        return runner.describe()
