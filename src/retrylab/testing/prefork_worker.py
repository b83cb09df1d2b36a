"""A prefork worker in processes of its own, which begin as copies of the caller where they can."""

import contextlib
import copy
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import redis

from retrylab.errors import CellError, LabError
from retrylab.record.patching import Function, Patch, apply, wrapped
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import recording
from retrylab.servers.apps import forget_declared_queues
from retrylab.servers.client import URL_VARIABLE
from retrylab.servers.namespace import Namespace
from retrylab.testing import app_transfer, django_database
from retrylab.testing.lab import Lab, lab_or_none
from retrylab.testing.project_worker import BLOCK_IS_OVER, ProjectWorker
from retrylab.testing.user_patches import LoadedCode, watch_patches
from retrylab.worker import wall_clock
from retrylab.worker.process import WorkerProcess
from retrylab.worker.start_request import StartRequest, start_worker

IDLE_SECONDS = 2  # for a task whose result has been read to be over too
_ENDED = "block ended"


class PreforkWorker(ProjectWorker):
    """Runs the tasks in a copy of the test's process, and makes a new copy after each patch."""

    def __init__(
        self,
        lab: Lab,
        check_database: Callable[[], None],
        pool: str,
        concurrency: int,
        undo: ExitStack,
    ) -> None:
        super().__init__(lab, check_database)
        self._options = [f"--pool={pool}", f"--concurrency={concurrency}"]
        self._running = undo.enter_context(ExitStack())
        self._tests_thread, self._checking = threading.current_thread(), threading.RLock()
        watch_patches(self._on_patch, undo)
        self.restart()

    def restart(self) -> None:
        self._start(discard_messages=True)

    def kill_and_replace(self) -> None:
        namespace = self._lab.namespace
        self._running.close()
        self._process.report_end()
        self._start(joins=True)
        for queue in {sent.queue for sent in self._lab.states.messages.values()}:
            if queue:
                namespace.send_control("consume", queue=queue)

    def _start(self, discard_messages: bool = False, joins: bool = False) -> None:
        namespace = self._lab.namespace
        with app_transfer.packed(self._lab.app) as (project, environment):
            self._death = "The worker could not be started again."
            self._running.close()
            if discard_messages:
                namespace.discard_messages()
            if app_transfer.spawns(self._lab.app):
                environment = environment | wall_clock.environment_for_spawning(namespace)
            namespace.queues.clear()
            forget_declared_queues(namespace)
            request = StartRequest(
                namespace=namespace.id,
                settings=namespace.settings,
                loader=f"{__name__}:load_project",
                sources={"": project},
                options=self._options,
                folder=os.getcwd(),
                # Nobody else can send to this Redis, so pickle is no more of a risk for root.
                environment={URL_VARIABLE: namespace.url, "C_FORCE_ROOT": "1", **environment},
                joins=joins,
            )
            if error := start_worker(namespace, request, self._fork, self.problem):
                raise CellError(error)
        if not joins:  # which happens in the middle of a check, where other code may be swapped in
            self._code, self._patched = LoadedCode(), ""

    def _fork(self, request: StartRequest) -> None:
        namespace = copy.copy(self._lab.namespace)
        namespace.worker = request.name  # under which its end is recorded
        with recording(None):  # or the copy would take itself for the caller
            self._process = WorkerProcess(namespace, request, [])
        self._running.callback(self._process.kill)
        self._death = None

    def death(self) -> str | None:
        if not self._death and (death := self._process.death()):
            self._death, states = death, self._lab.states
            if states.outage or states.workers.leaving:  # its end is part of the story
                self._process.report_end()
        return self._death

    def _on_patch(self, name: str, applying: bool) -> None:
        if lab_or_none() is self._lab and not self._death:
            if applying:
                self._require_idle(name)
            self._patched = name

    def before_sending(self) -> None:
        with self._checking:
            super().before_sending()
            # Comparing every library takes some milliseconds, so a burst of tasks does that once.
            has_waited, self._lab.has_waited = self._lab.has_waited, False
            is_first, self.may_be_stale = self.may_be_stale, False
            replaced = None if self._patched else self._code.replaced(in_libraries_too=has_waited)
            if replaced and app_transfer.spawns(self._lab.app):
                raise LabError(app_transfer.UNSEEN_PATCH.format(replaced))
            if name := self._patched or replaced:
                self._require_idle(name)
                self._start()
            elif is_first and self._can_copy_again():  # for changes that nothing can notice
                self._start()

    def _can_copy_again(self) -> bool:
        self._lab.reader.catch_up()
        return threading.current_thread() is self._tests_thread and not (
            app_transfer.spawns(self._lab.app)
            or self._lab.states.messages
            or django_database.is_in_use()
        )

    def _require_idle(self, name: str) -> None:
        lab = self._lab
        lab.reader.catch_up()
        if lab.states.open_messages:
            lab.wait(lambda states: states.settled(None, -1), IDLE_SECONDS, skip=False)
        if lab.states.open_messages:
            self.start_no_more()
            self._death = (
                f"A prefork worker is a copy of the test's process, and a change to {name} cannot"
                " reach the tasks that it has already: patch before you send them, or wait for"
                " them with `timeline()`."
            )
            raise LabError(self._death)

    def start_no_more(self) -> None:
        with contextlib.suppress(redis.RedisError):
            self._lab.namespace.write("SET", self._lab.namespace.key(_ENDED), "")

    def stop(self, patience: float) -> bool:
        if self.death():
            return True
        late = self._lab.wait(lambda states: not states.running, patience, skip=False)
        died, self._death = self.death(), self._death or BLOCK_IS_OVER
        return bool(died or not late)


def load_project(namespace: Namespace, request: StartRequest) -> Any:
    """In each of the worker's processes: return the app, whose tasks start only in the block."""

    def start_task(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        while namespace.redis.exists(namespace.key(_ENDED)):
            RealTime.sleep(1)  # until the caller kills this process
        return original(*args, **kwargs)

    def build_tracer(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        tracer = original(*args, **kwargs)
        return tracer if kwargs.get("eager") else wrapped(tracer, start_task)

    why = "No signal can keep a task from starting"
    apply([Patch("celery.app.trace:build_tracer", build_tracer, why)], ExitStack())
    return app_transfer.unpack(request.sources[""])
