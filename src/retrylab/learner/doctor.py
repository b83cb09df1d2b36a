"""Send one task through a real worker, to learn whether the course can run here."""

import os
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from retrylab.errors import LabError
from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.lab.connection import current_lab
from retrylab.lab.lease import URL_VARIABLE
from retrylab.learner.containers import container_lab

ADDITION = Experiment(
    code="@app.task\ndef add(x, y):\n    return x + y",
    caller="print(add.delay(2, 3).get(timeout=10))",
)


def examine(docker: bool) -> str:
    """Describe the worker that answered, or raise LabError."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="retrylab-")))
        if docker:
            os.environ[URL_VARIABLE] = stack.enter_context(container_lab(folder)).url
            stack.enter_context(chdir(folder))
        [outcome] = run_experiments([ADDITION])
        if outcome.trace.problem is not None:
            raise LabError(str(outcome.trace.problem))
        if outcome.printed.strip() != "5":
            raise LabError(
                f"The worker answered add(2, 3) with {outcome.printed.strip()!r}; "
                "install the course again in a new environment."
            )
        return current_lab().describe()
