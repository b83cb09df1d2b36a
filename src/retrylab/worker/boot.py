"""Turn this process into a Celery worker for one order."""

import json
import multiprocessing
import os
import sys
import tempfile
from typing import Any

import billiard
from celery import signals
from kombu.utils.functional import maybe_list

from retrylab.errors import LabError
from retrylab.lab.lease import URL_VARIABLE, Lease
from retrylab.limits import WORKER_START_SECONDS
from retrylab.probes import attempts, backend, caller, consumer, log
from retrylab.probes.recorder import Recorder, recording, set_default_recorder
from retrylab.worker.cell import Cell, learners_traceback, provided_app
from retrylab.worker.options import DEFAULT_OPTIONS, FORCE_SPAWN
from retrylab.worker.order import Order

LEASE_VARIABLE = "RETRYLAB_LEASE"

_app: Any = None


def load() -> Any:
    """Import the ordered cells, once in each process, and return their app."""
    global _app
    if _app is None:
        lease, order = _order()
        if os.path.isdir(order.folder):  # a container sees only the folder mounted into it
            os.chdir(order.folder)
        sys.path.insert(0, os.getcwd())
        sys.dont_write_bytecode = True
        set_default_recorder(Recorder(lease))
        for probe in (caller, backend, attempts, consumer, log):
            probe.install()
        _app = provided_app()
        for scope, source in order.sources.items():
            with recording(Recorder(lease, scope)):
                cell = Cell(source, _app).load_without_sending(for_good=True)
        _app = cell.app
    return _app


def run() -> None:
    lease, order = _order()

    def reply(**answer: object) -> None:
        lease.redis.rpush(lease.key("reply", order.token), json.dumps(answer))

    def ready(sender: Any, **_: Any) -> None:
        reply(queues=[queue.name for queue in sender.task_consumer.queues])

    try:
        app = load()
        if FORCE_SPAWN:
            billiard.set_start_method("spawn", force=True)
        # The pool would make itself a temporary folder, and a killed worker never removes it.
        vars(multiprocessing.current_process())["_config"]["tempdir"] = tempfile.gettempdir()
        app.conf.imports = ("retrylab.worker.pool_child", *maybe_list(app.conf.imports))
        app.conf.worker_proc_alive_timeout = WORKER_START_SECONDS
        app.conf.worker_concurrency = app.conf.worker_concurrency or 1
        app.conf.broker_connection_retry_on_startup = True
        signals.worker_ready.connect(ready)
        app.worker_main(["worker", *DEFAULT_OPTIONS, *order.options])
    except LabError as error:
        reply(error=str(error))
    except Exception as error:
        reply(error=f"The worker could not start.\n{learners_traceback(error)}")


def _order() -> tuple[Lease, Order]:
    lease = Lease(os.environ[URL_VARIABLE], os.environ[LEASE_VARIABLE])
    return lease, Order.from_json(lease.redis.get(lease.key("order")))
