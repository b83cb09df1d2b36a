"""`with real_worker(app):` runs a project's tasks on a real worker, and then leaves no trace."""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from celery import Celery
from celery.local import Proxy

from retrylab import limits
from retrylab.errors import LabError
from retrylab.record.describe import describe
from retrylab.record.recorder import Recorder, set_default_recorder
from retrylab.servers.apps import scheme_of_broker
from retrylab.testing import django_database
from retrylab.testing.prefork_worker import PreforkWorker
from retrylab.testing.project_lab import ProjectLab, project_lab
from retrylab.testing.redirect_app import prepare_app
from retrylab.testing.thread_worker import ThreadWorker
from retrylab.testing.user_patches import patches_of_redis
from retrylab.trace import events as ev

POOLS = ("solo", "threads", "prefork")
NOTE_SECONDS = 1  # how long a failing test waits for the attempt that is running


@contextlib.contextmanager
def real_worker(
    app: Any,
    *,
    pool: str | None = None,
    concurrency: int = 1,
    skip_delays: bool = True,
    broker: str = "redis",
    keep: Sequence[str] = (),
) -> Iterator[ProjectLab]:
    """Run `app`'s tasks on a real worker and a private broker, for the length of the block.

    By default the worker is a thread of this process, so a task sees what a test has patched.
    `pool="prefork"` gives it processes, which can be killed and held to a time limit.
    Every redis-py and kombu connection goes to the lab, unless `keep` names its server.
    """
    app = app._get_current_object() if isinstance(app, Proxy) else app
    pool = pool or ("solo" if concurrency == 1 else "threads")
    _check_arguments(app, pool, concurrency)
    with project_lab(skip_delays, broker, keep) as lab, running(lab, app, pool, concurrency):
        lab.workers.may_be_stale = True
        yield lab


@contextlib.contextmanager
def running(lab: ProjectLab, app: Any, pool: str, concurrency: int) -> Iterator[None]:
    """Run a worker for `app` in the lab, for the length of the block."""
    with ExitStack() as undo:
        prepare_app(app, undo)
        lab.app = app
        check_database = django_database.guard(pool, undo)
        kind = PreforkWorker if pool == "prefork" else ThreadWorker
        try:
            worker = lab.workers = kind(lab, check_database, pool, concurrency, undo)
        except LabError as error:
            error.args = (f"{error}{patches_of_redis()}",)
            raise
        undo.callback(lab.reader.catch_up)
        undo.callback(worker.stop, patience=NOTE_SECONDS)
        set_default_recorder(lab.recorder)
        try:
            for note in _differences(lab, pool):
                Recorder(lab.recorder.sink, strand=ev.WORKER).record(ev.Noted(note))
            try:
                yield
            finally:
                worker.start_no_more()  # first, since the test's own patches may be gone already
        except BaseException as error:
            with contextlib.suppress(LabError):
                lab.wait(lambda states: not states.running, NOTE_SECONDS, skip=False)
                if story := lab.story_for_a_failure():
                    error.add_note(f"\n{story}")
            raise
        if not worker.stop(patience=limits.LAST_ATTEMPT_SECONDS):
            raise LabError(
                f"A task was still running {limits.LAST_ATTEMPT_SECONDS} s after the block ended,"
                f" and was interrupted.\n\n{lab.timeline(wait=0)!r}"
            )


def _check_arguments(app: Any, pool: str, concurrency: int) -> None:
    if not isinstance(app, Celery):
        raise LabError(
            f"real_worker takes the Celery app, not {describe(app)}. A task has it as `task.app`."
        )
    if pool not in POOLS:
        raise LabError(f"real_worker has no pool {pool!r}: choose from {', '.join(POOLS)}.")
    most = 1 if pool == "solo" else limits.POOL_PROCESSES
    if not (isinstance(concurrency, int) and 1 <= concurrency <= most):
        raise LabError(f"With pool={pool!r}, concurrency is from 1 to {most}, not {concurrency!r}.")


def _differences(lab: ProjectLab, pool: str) -> Iterator[str]:
    """Yield the ways in which this run differs from the same one in production."""
    server = lab.namespace.brokers[lab.namespace.settings.broker]
    if not (scheme := scheme_of_broker(lab.app)).startswith(server.schemes):
        its_own = f"The app's broker is {scheme}://, but" if scheme else "The app has no broker, so"
        yield f"{its_own} this ran on {server.title}."
    if getattr(lab.backend, "backend", None) == "memory" and pool == "prefork":
        yield "The result backend is in memory, so no result can leave a prefork worker."
