"""The runner: starts a worker for each request, and frees what a departed notebook leaves.

It is the same program in a container and on the learner's machine.
"""

import contextlib
import gc
import importlib
import os
import time
import uuid

import celery
import redis
from celery.app import backends

from retrylab.lab.lease import (
    LEASES,
    RUNNER,
    URL_VARIABLE,
    Lease,
    connect,
    has_listener,
    write_anyway,
)
from retrylab.lab.worker.process import WorkerProcess
from retrylab.lab.worker.start_request import StartRequest

SWEEP_SECONDS = 0.2

# Imported once here, so that a forked worker starts in a tenth of the time.
PRELOADED = """
    celery.app.amqp celery.app.control celery.app.events celery.app.log celery.apps.worker
    celery.bin.celery celery.concurrency.prefork celery.events.dispatcher celery.fixups.django
    celery.loaders.app celery.worker.autoscale celery.worker.components celery.worker.strategy
    celery.worker.consumer.delayed_delivery kombu.transport.redis celery.backends.rpc
    retrylab.crawler
    billiard.popen_fork billiard.sharedctypes billiard.synchronize cffi.cparser
"""


class Runner:
    def __init__(self, url: str) -> None:
        self.url = url
        self.redis = connect(url)
        self.workers: dict[str, WorkerProcess] = {}

    def serve(self) -> None:
        kind = os.environ.get("RETRYLAB_KIND", "a private process on this machine")
        about = {"id": uuid.uuid4().hex, "kind": kind, "celery": celery.__version__}
        self.redis.hset(RUNNER, mapping=about)
        with self.redis.pubsub(ignore_subscribe_messages=True) as requests:
            requests.subscribe(RUNNER)
            next_sweep = 0.0
            while True:
                if message := requests.get_message(timeout=SWEEP_SECONDS):
                    self._start(StartRequest.from_json(message["data"]))
                if time.monotonic() > next_sweep:
                    if self.redis.hget(RUNNER, "id") != about["id"]:
                        return  # Redis restarted, too quickly for the client to complain
                    self._sweep()
                    next_sweep = time.monotonic() + SWEEP_SECONDS

    def _start(self, request: StartRequest) -> None:
        self._stop(request.lease)
        lease = Lease(self.url, request.lease)
        lease.discard_messages()
        lease.redis.delete(lease.key("running"))
        self.workers[lease.id] = WorkerProcess(lease, request, self.workers.values())

    def _sweep(self) -> None:
        for lease_id in self.redis.smembers(LEASES):
            if not has_listener(self.redis, f"retrylab:{lease_id}"):
                self._stop(lease_id)
                lease = Lease(self.url, lease_id)
                lease.free()
                lease.close()
        for worker in list(self.workers.values()):
            if reason := worker.reason_to_end():
                self._stop(worker.lease.id)
                key = worker.lease.key("ended", worker.request.token)
                write_anyway(self.redis, ["SET", key, reason])

    def _stop(self, lease_id: str) -> None:
        if worker := self.workers.pop(lease_id, None):
            worker.kill()
            worker.lease.close()

    def stop_all(self) -> None:
        for lease_id in list(self.workers):
            self._stop(lease_id)


def main() -> None:
    for module in PRELOADED.split():
        with contextlib.suppress(ModuleNotFoundError):  # older releases lack some
            importlib.import_module(module)
    backends.by_name("redis")  # searches every installed package for plug-ins, and remembers
    gc.freeze()  # or each worker's collector would copy the pages that it shares with us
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
