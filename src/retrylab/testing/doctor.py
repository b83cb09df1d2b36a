"""Send one task through a real worker, to learn whether the lab can run here."""

import contextlib
import importlib
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import distributions, version
from pathlib import Path

from retrylab.errors import CellError, LabError
from retrylab.testing.real_worker import real_worker
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

TASK = Path(__file__).with_name("doctor_task.py")


def refuse_both_distributions() -> None:
    if all(any(distributions(name=name)) for name in ("retrylab", "retrylab-slim")):
        raise LabError(
            "This environment has both retrylab and retrylab-slim, which share files: run"
            " `pip uninstall retrylab retrylab-slim`, and then install one of them."
        )


def examine() -> str:
    """Run the task under `real_worker`. Describe the worker, or raise LabError."""
    with contextlib.ExitStack() as block:
        # As a user's module, since the lab follows no exception through its own package.
        folder = block.enter_context(tempfile.TemporaryDirectory(prefix="retrylab-"))
        Path(folder, "retrylab_doctor.py").write_bytes(TASK.read_bytes())
        sys.path.insert(0, folder)
        module = importlib.import_module("retrylab_doctor")
        with explaining_failed_start():
            lab = block.enter_context(real_worker(module.app, pool="prefork", skip_delays=False))
        with contextlib.suppress(Exception):  # the trace says what went wrong
            module.add.delay(2, 3).get(timeout=10)
        check_trace(lab.timeline().trace, version("celery"), "pip install celery==…")
    return f"Your worker runs in a private process on this machine, on Celery {version('celery')}."


@contextlib.contextmanager
def explaining_failed_start() -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise LabError(
            f"{error}\nA Celery worker does not start in this environment. Run `pip check`,"
            " and install releases of celery, kombu and redis that fit each other."
        ) from error


def check_trace(trace: Trace, celery: str, how_to_change_celery: str) -> None:
    """Raise LabError unless this is the whole trace of `doctor_task.add(2, 3)`."""
    if (answers := [got.value for got in trace.of(ev.Got)]) not in (["5"], []) or trace.problem:
        raise LabError(
            trace.problem
            or f"The worker answered add(2, 3) with {answers[0]}; install Retry Lab again in a new"
            " environment."
        )
    if missed := list(_missed(trace)):
        raise LabError(
            f"The task ran, but on Celery {celery} the lab did not see {', '.join(missed)},"
            " so its timelines would be wrong; upgrade Retry Lab, or choose another release"
            f" with `{how_to_change_celery}`."
        )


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
