"""A prefork worker in processes of its own, which begin as copies of the caller where they can."""

import contextlib
import math
import os
import uuid
from contextlib import ExitStack
from typing import Any

import redis

from retrylab.errors import LabError
from retrylab.record.recorder import current_recorder, recording
from retrylab.servers.addresses import forget_declared_queues
from retrylab.servers.namespace import URL_VARIABLE
from retrylab.testing import app_transfer
from retrylab.testing.lab import Lab
from retrylab.testing.project_group import BLOCK_IS_OVER, ProjectGroup
from retrylab.worker.process import WorkerProcess
from retrylab.worker.start_request import StartRequest


class InProcesses:
    def __init__(
        self, app: Any, group: ProjectGroup, pool: str, concurrency: int, undo: ExitStack
    ) -> None:
        self._app, self._group = app, group
        self._options = [f"--pool={pool}", f"--concurrency={concurrency}"]
        self._death: str | None = None
        self._running = undo.enter_context(ExitStack())
        group.worker, group.restart = self, self._start
        self._start()

    def _start(self) -> None:
        app, namespace = self._app, self._group.namespace
        self._death = "The worker could not be started again."
        self._running.close()
        namespace.discard_messages()
        namespace.queues.clear()
        forget_declared_queues(namespace)
        with app_transfer.packed(app) as (project, environment):
            request = StartRequest(
                namespace=namespace.id,
                token=uuid.uuid4().hex,
                sources={},
                options=self._options,
                folder=os.getcwd(),
                # Nobody else can send to this Redis, so pickle is no more of a risk for root.
                environment={URL_VARIABLE: namespace.url, "C_FORCE_ROOT": "1", **environment},
                attempt_seconds=math.inf,
                skips_delays=namespace.skips_delays,
                on_rabbitmq=namespace.on_rabbitmq,
                project=project,
            )
            with recording(None):  # or the copy would take itself for the caller
                self._process = WorkerProcess(namespace, request, [])
        self._running.callback(self._process.kill)
        self._death = None
        if error := self._group.await_start(request):
            raise LabError(error)

    def death(self) -> str | None:
        self._death = self._death or self._process.death()
        return self._death

    def stop(self, patience: float) -> bool:
        if self.death():
            return True
        lab, namespace = current_recorder(), self._group.namespace
        assert isinstance(lab, Lab)
        with contextlib.suppress(redis.RedisError):
            namespace.order("start no more")
            namespace.redis.blpop(namespace.key("starts no more"), patience)
        late = lab.wait(lambda states: not states.running, patience, skip=False)
        died, self._death = self.death(), self._death or BLOCK_IS_OVER
        return bool(died or not late)
