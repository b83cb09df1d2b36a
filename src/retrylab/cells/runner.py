"""The runner: starts a worker for each request, and frees what a departed notebook leaves.

It is the same program in a container and on the learner's machine.
"""

import contextlib
import importlib
import json
import os
import time
from typing import Any

import celery
import redis
from celery.app import backends

from retrylab.cells.local_servers import RUNNER
from retrylab.record.real_time import new_id
from retrylab.servers.client import URL_VARIABLE, connect, has_listener
from retrylab.servers.namespace import NAMESPACES, Namespace
from retrylab.worker.importing import kept_for_good
from retrylab.worker.process import WorkerProcess
from retrylab.worker.start_request import StartRequest

SWEEP_SECONDS = 0.2
EXIT_SECONDS = 0.01  # between looks at a worker that has been told to go

# Imported once here, so that a forked worker starts in a tenth of the time.
PRELOADED = """
    celery.app.amqp celery.app.control celery.app.events celery.app.log celery.apps.worker
    celery.bin.celery celery.concurrency.prefork celery.events.dispatcher celery.fixups.django
    celery.loaders.app celery.worker.autoscale celery.worker.components celery.worker.strategy
    celery.worker.consumer.delayed_delivery kombu.transport.redis celery.backends.rpc
    kombu.transport.pyamqp
    retrylab.cells.loader retrylab.crawler time_machine
    billiard.popen_fork billiard.sharedctypes billiard.synchronize cffi.cparser
"""


class Runner:
    def __init__(self, url: str) -> None:
        self.url = url
        self.redis = connect(url)
        self.workers: list[WorkerProcess] = []

    def serve(self) -> None:
        kind = os.environ.get("RETRYLAB_KIND", "a private process on this machine")
        about = {"id": new_id(), "kind": kind, "celery": celery.__version__}
        self.redis.hset(RUNNER, mapping=about)
        with self.redis.pubsub(ignore_subscribe_messages=True) as requests:
            requests.subscribe(RUNNER)
            next_sweep = 0.0
            while True:
                is_watching = any(worker.is_leaving for worker in self.workers)
                if message := requests.get_message(
                    timeout=EXIT_SECONDS if is_watching else SWEEP_SECONDS
                ):
                    self._handle(**json.loads(message["data"]))
                self._report_ended()
                if time.monotonic() > next_sweep:
                    if self.redis.hget(RUNNER, "id") != about["id"]:
                        return  # Redis restarted, too quickly for the client to complain
                    self._sweep()
                    next_sweep = time.monotonic() + SWEEP_SECONDS

    def _handle(self, reply: str, signal: str = "", **fields: Any) -> None:
        if not signal:
            self._start(StartRequest.from_fields(reply=reply, **fields))
        for worker in self.workers:
            if signal and worker.request.reply == reply:
                worker.signal(signal)

    def _start(self, request: StartRequest) -> None:
        namespace = Namespace(self.url, request.namespace, worker=request.name)
        for worker in self._of(request.namespace):
            if not request.joins or worker.request.name == request.name:
                self._stop(worker)
        if not request.joins:
            namespace.discard_messages()
        self.workers.append(WorkerProcess(namespace, request, self.workers))

    def _report_ended(self) -> None:
        for worker in [worker for worker in self.workers if worker.has_ended]:
            self._stop(worker)
            worker.report_end()
            worker.namespace.close()

    def _sweep(self) -> None:
        for namespace_id in self.redis.smembers(NAMESPACES):
            if not has_listener(self.redis, f"retrylab:{namespace_id}"):
                for worker in self._of(namespace_id):
                    self._stop(worker)
                namespace = Namespace(self.url, namespace_id)
                namespace.free()
                namespace.close()
        overruns = {w.namespace.id: reason for w in self.workers if (reason := w.overrun())}
        for namespace_id, reason in overruns.items():
            for worker in self._of(namespace_id):
                self._stop(worker)
                worker.report(reason)
                worker.namespace.close()

    def _of(self, namespace_id: str) -> list[WorkerProcess]:
        return [worker for worker in self.workers if worker.namespace.id == namespace_id]

    def _stop(self, worker: WorkerProcess) -> None:
        self.workers.remove(worker)
        worker.kill()
        worker.namespace.close()

    def stop_all(self) -> None:
        for worker in list(self.workers):
            self._stop(worker)


def main() -> None:
    with kept_for_good():  # or each worker's collector would copy the pages that it shares with us
        for module in PRELOADED.split():
            with contextlib.suppress(ModuleNotFoundError):  # older releases lack some
                importlib.import_module(module)
        backends.by_name("redis")  # searches every installed package for plug-ins, and remembers
    runner = Runner(os.environ[URL_VARIABLE])
    while True:
        try:
            runner.serve()
        except redis.RedisError:
            time.sleep(0.1)
        finally:
            runner.stop_all()


if __name__ == "__main__":
    main()
