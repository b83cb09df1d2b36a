"""The object that `real_worker` yields."""

import atexit
import contextlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, NoReturn

import redis

from retrylab import limits
from retrylab.draw.crash import CrashReport
from retrylab.errors import LabError
from retrylab.record.recorder import recording, set_default_recorder
from retrylab.servers.addresses import parse_keep
from retrylab.servers.namespace import SERVERS, Namespace, Settings
from retrylab.servers.redis.private import configured_url, private_redis
from retrylab.servers.server import Broker
from retrylab.testing.crash_test import DEFAULT_FAULTS, Check, search
from retrylab.testing.lab import Lab
from retrylab.testing.patches import install_caller_patches
from retrylab.testing.project_worker import ProjectWorker
from retrylab.testing.redirect_app import set_connections_aside
from retrylab.worker import wall_clock

_one_at_a_time = threading.Lock()


class ProjectLab(Lab):
    """The lab of one `with real_worker(app):` block. Use `timeline` and `crash_test`."""

    latest: ClassVar["ProjectLab | None"] = None  # its results stay until the next block begins
    how_to_get_processes = '`with real_worker(app, pool="prefork", concurrency={}):`'
    workers: ProjectWorker

    def __init__(self, settings: Settings) -> None:
        super().__init__(Namespace.create(configured_url() or private_redis.start(), settings))
        self.workers = ProjectWorker(self)
        self.earlier_tests_messages = 0  # which the pytest plugin leaves out of a report
        self._backend: Any = None

    def crash_test(
        self,
        check: Check,
        faults: Sequence[str] = DEFAULT_FAULTS,
        *,
        max_runs: int = limits.CRASH_RUNS,
    ) -> CrashReport:
        """Call `check` once for each step and each fault. See `retrylab.crash_test`."""
        return search(self, check, faults, max_runs=max_runs)

    def story_for_a_failure(self, since: int = 0) -> str:
        """Return the timeline's text for the messages after the first so many, or "" for none."""
        self.reader.catch_up()
        messages = list(self.states.messages.values())[max(since, self.reported_messages) :]
        return repr(self.timeline([sent.task_id for sent in messages], wait=0)) if messages else ""

    @property
    def backend(self) -> Any:
        # Kept, because after the block the app has its own again.
        self._backend = self._backend or self.app.backend
        return self._backend

    def before_sending(self, app: Any, task: str) -> None:
        self.workers.before_sending()

    def knows(self, task_ids: Any) -> bool:
        self._refuse_if_freed()
        return super().knows(task_ids)

    def all_tasks(self) -> set[str]:
        self._refuse_if_freed()
        return {sent.task_id for sent in self.reader.read().messages.values()}

    def _refuse_if_freed(self) -> None:
        if self is not ProjectLab.latest:
            raise LabError(
                "This block's results were deleted when the next `real_worker` began: take its"
                " timeline before that."
            )

    def unknown_task(self, results: Any, task_id: str, eager: bool, wait: float | None) -> NoReturn:
        raise LabError(
            "This task ran eagerly, in the caller. No message was sent, so no worker saw it."
            if eager
            else f"No task with the id {task_id} was sent inside this `with real_worker(app):`."
        )


@atexit.register
def free_latest_lab() -> None:
    lab, ProjectLab.latest = ProjectLab.latest, None
    if lab:
        with contextlib.suppress(redis.RedisError):
            lab.namespace.free()
        lab.namespace.close()


@contextlib.contextmanager
def project_lab(
    skip_delays: bool = True, broker: str = "redis", keep: Sequence[str] = ()
) -> Iterator[ProjectLab]:
    """Send this process's connections to a new lab, which has no worker yet, for the block."""
    if broker not in (brokers := [server.name for server in SERVERS if issubclass(server, Broker)]):
        raise LabError(f"real_worker has no broker {broker!r}: choose from {', '.join(brokers)}.")
    settings = Settings(
        skips_delays=skip_delays,
        keep=parse_keep(keep),
        broker=broker,
        follows_routes=True,
        runs_cells=False,
        attempts_per_task=limits.ATTEMPTS_PER_PROJECT_TASK,
    )
    if not _one_at_a_time.acquire(blocking=False):
        raise LabError("A real_worker is running already, and a process can have only one.")
    with ExitStack() as undo:
        undo.callback(_one_at_a_time.release)
        try:
            free_latest_lab()
            lab = ProjectLab.latest = ProjectLab(settings)
        except RuntimeError as error:
            if not type(error).__module__.startswith("pytest_socket"):
                raise
            raise LabError(
                "pytest-socket keeps the lab from its own Redis. Allow loopback for this test,"
                ' with `@pytest.mark.allow_hosts(["127.0.0.1"])` in place of disabling sockets.'
            ) from None
        undo.enter_context(install_caller_patches())
        undo.callback(set_default_recorder, set_default_recorder(lab.recorder))
        undo.enter_context(recording(lab.recorder))
        set_connections_aside(lab.namespace, undo)
        lab.namespace.servers[broker].start()
        undo.callback(wall_clock.reset, lab.namespace)
        wall_clock.begin(lab.namespace)
        wall_clock.catch_up(lab.namespace)  # now, before a test's freezegun can prevent it
        yield lab
