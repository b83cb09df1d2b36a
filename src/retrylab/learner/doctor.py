"""Send one task through a real worker, to learn whether the lab can run here."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from pathlib import Path

from retrylab.errors import CellError, LabError
from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.servers.connection import current_runner
from retrylab.servers.namespace import URL_VARIABLE
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

# It passes most of the places at which the recorder watches Celery, the same on every release.
KNOWN_RUN = Experiment(
    code="""\
from celery import Task

class Noted(Task):
    def on_success(self, *args):
        print("done")

@app.task(bind=True, base=Noted, acks_late=True)
def add(self, x, y):
    try:
        if not self.request.retries:
            raise self.retry(countdown=0.1)
    except Exception:
        return x + y
""",
    caller="total = add.delay(2, 3).get(timeout=10)",
)


def examine(docker: bool, how_to_change_celery: str) -> str:
    """Describe the worker that answered, or raise LabError."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="retrylab-")))
        if docker:
            from retrylab.learner.containers import container_lab  # retrylab-slim has none

            os.environ[URL_VARIABLE] = stack.enter_context(container_lab(folder)).url
            stack.enter_context(chdir(folder))
        try:
            [run] = run_experiments([KNOWN_RUN])
        except CellError as error:
            raise LabError(
                f"{error}\nA Celery worker does not start in this environment. Run `pip check`,"
                " and install releases of celery, kombu and redis that fit each other."
            ) from error
        lab = current_runner()
        if run.names.get("total") != 5:
            raise LabError(
                run.trace.problem
                or f"The worker answered add(2, 3) with {run.error or run.names['total']!r}; "
                "install Retry Lab again in a new environment."
            )
        if missed := list(_missed(run.trace)):
            raise LabError(
                f"The task ran, but on Celery {lab.celery} the lab did not see {', '.join(missed)},"
                " so its timelines would be wrong; upgrade Retry Lab, or choose another release"
                f" with `{how_to_change_celery}`."
            )
        return lab.describe()


def _missed(trace: Trace) -> Iterator[str]:
    printed = [(line.within, line.text) for line in trace.of(ev.Logged) if line.printed]
    for what, seen, known in [
        ("the messages", [sent.delay for sent in trace.of(ev.Published)], [0, 0.1]),
        ("the attempts", len(trace.attempts), 2),
        ("what the task returned", [end.value for end in trace.of(ev.Ended)], ["5", "None"]),
        ("the handler", [c.source for c in trace.swallowed_retries], ["except Exception:"]),
        ("the backend's writes", [write.stored for write in trace.of(ev.Wrote)], [True, False]),
        ("the hook", printed, [("on_success", "done")] * 2),
        ("the acknowledgements", len(trace.of(ev.Answered)), 2),
        ("the end of each delivery", len(trace.of(ev.Finished)), 2),
        (
            "the caller's get()",
            [(got.value, got.state) for got in trace.of(ev.Got)],
            [("5", "SUCCESS")],
        ),
    ]:
        if seen != known:
            yield what
