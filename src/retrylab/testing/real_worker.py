"""`with real_worker(app):` runs a project's tasks on a real worker, and then leaves no trace."""

import atexit
import contextlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from celery import Celery
from celery.local import Proxy

from retrylab import limits
from retrylab.errors import LabError
from retrylab.record.describe import describe
from retrylab.record.recorder import Recorder, recorder_or_none, recording, set_default_recorder
from retrylab.servers.addresses import AMQP_SCHEMES, REDIS_SCHEMES, scheme_of_broker
from retrylab.servers.rabbitmq.supply import supply
from retrylab.testing import django_database, patches
from retrylab.testing.lab import Lab, readable
from retrylab.testing.prefork_worker import InProcesses
from retrylab.testing.project_group import ProjectGroup
from retrylab.testing.redirect_app import borrow, set_connections_aside
from retrylab.testing.thread_worker import InThread
from retrylab.testing.timeline import timeline
from retrylab.trace import events as ev

POOLS = ("solo", "threads", "prefork")
BROKERS = {"redis": ("Redis", REDIS_SCHEMES), "rabbitmq": ("RabbitMQ", AMQP_SCHEMES)}
NOTE_SECONDS = 1  # how long a failing test waits for the attempt that is running

_one_at_a_time = threading.Lock()
_last_block = ExitStack()  # its results and its timeline stay readable until the next begins
atexit.register(_last_block.close)


@contextlib.contextmanager
def real_worker(
    app: Any,
    *,
    pool: str | None = None,
    concurrency: int = 1,
    skip_delays: bool = True,
    broker: str = "redis",
) -> Iterator[None]:
    """Run `app`'s tasks on a real worker and a private broker, for the length of the block.

    By default the worker is a thread of this process, so a task sees what a test has patched.
    `pool="prefork"` gives it processes, which can be killed and held to a time limit.
    """
    app = app._get_current_object() if isinstance(app, Proxy) else app
    pool = pool or ("solo" if concurrency == 1 else "threads")
    _check_arguments(app, pool, concurrency)
    if broker not in BROKERS:
        raise LabError(f"real_worker has no broker {broker!r}: choose from {', '.join(BROKERS)}.")
    with private_redis(skip_delays) as (lab, group), ExitStack() as undo:
        if broker == "rabbitmq":
            group.namespace.on_rabbitmq = True
            supply(group.namespace)
        borrow(app, undo)
        check_database = django_database.guard(pool, undo)

        def before_sending(*_: object) -> None:
            if recorder_or_none() is lab:  # and not a task
                check_database()
                if problem := group.worker and group.worker.death():
                    raise LabError(problem)

        kind = InProcesses if pool == "prefork" else InThread
        worker = group.worker = kind(app, group, pool, concurrency, undo)
        undo.callback(worker.stop, patience=NOTE_SECONDS)
        set_default_recorder(lab)
        patches.before_sending.append(before_sending)
        undo.callback(patches.before_sending.remove, before_sending)
        undo.callback(lab.catch_up)
        try:
            lab.backend = app.backend
            for note in _differences(app, pool, broker):
                Recorder(lab.sink, strand=ev.WORKER).record(ev.Noted(note))
            yield
        except BaseException as error:
            with contextlib.suppress(LabError):
                lab.wait(lambda states: states.settled(None, -1), NOTE_SECONDS, skip=False)
                if lab.states.messages:
                    error.add_note(f"\n{timeline(wait=0)!r}")
            raise
        if not worker.stop(patience=limits.LAST_ATTEMPT_SECONDS):
            raise LabError(
                f"A task was still running {limits.LAST_ATTEMPT_SECONDS} s after the block ended,"
                f" and was interrupted.\n\n{timeline(wait=0)!r}"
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


@contextlib.contextmanager
def private_redis(skip_delays: bool = False) -> Iterator[tuple[Lab, ProjectGroup]]:
    """Within the block, whatever would reach the project's broker or Redis reaches the lab's."""
    if not _one_at_a_time.acquire(blocking=False):
        raise LabError("A real_worker is running already, and a process can have only one.")
    with ExitStack() as undo:
        undo.callback(_one_at_a_time.release)
        _last_block.close()
        group = _last_block.enter_context(contextlib.closing(ProjectGroup(skip_delays)))
        lab = Lab(group)
        readable.append(lab)
        _last_block.callback(readable.remove, lab)
        undo.enter_context(patches.take_over())
        undo.callback(set_default_recorder, set_default_recorder(lab))
        undo.enter_context(recording(lab))
        set_connections_aside(group.namespace, undo)
        yield lab, group


def _differences(app: Any, pool: str, broker: str) -> Iterator[str]:
    name, schemes = BROKERS[broker]
    if not (scheme := scheme_of_broker(app)).startswith(schemes):
        yield f"The app's broker is {scheme}://, but this ran on {name}."
    if pool == "prefork" and getattr(app.backend, "backend", None) == "memory":
        yield "The result backend is in memory, so no result can leave a prefork worker."
