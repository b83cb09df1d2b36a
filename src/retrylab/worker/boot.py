"""Turn this process into the Celery worker that a notebook or `real_worker` has asked for."""

import logging
import multiprocessing
import os
import pkgutil
import sys
import tempfile
import warnings
from contextlib import ExitStack
from typing import Any

import billiard
from amqp.exceptions import PreconditionFailed
from celery import signals
from celery.bin.base import CLIContext
from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool
from celery.exceptions import SecurityWarning
from celery.fixups.django import DjangoFixup
from celery.worker.pidbox import Pidbox
from kombu.utils.functional import maybe_list

from retrylab.errors import LabError
from retrylab.limits import WORKER_START_SECONDS
from retrylab.record.describe import describe, without_secrets
from retrylab.record.patching import Function, around
from retrylab.record.recorder import Recorder
from retrylab.record.watch import watch_worker
from retrylab.servers.sink import StreamSink
from retrylab.trace import events as ev
from retrylab.worker import wall_clock
from retrylab.worker.hooks import install_hooks, record_start
from retrylab.worker.options import DEFAULT_OPTIONS, FORCE_SPAWN, spawns_children
from retrylab.worker.patches import install_patches
from retrylab.worker.pidbox import start_when_free
from retrylab.worker.reconnecting import OUTAGE
from retrylab.worker.start_request import this_workers_request
from retrylab.worker.tracebacks import users_traceback

# Celery checks its pool every 5 s, which is how long a dead process can go unnoticed.
POOL_CHECK_SECONDS = 0.05

_app: Any = None


def load() -> Any:
    """Call the request's loader, once in each process, and return the app."""
    global _app
    if _app is None:
        namespace, request = this_workers_request()
        if os.path.isdir(request.folder):  # a container sees only the folder mounted into it
            os.chdir(request.folder)
        sys.dont_write_bytecode = True
        # Celery 5.2 cannot format a failure's traceback on Python 3.11, and would print that.
        logging.raiseExceptions = False
        install_patches()
        watch_worker(StreamSink(namespace))
        wall_clock.follow_skips(namespace)
        if spawns_children():
            signals.worker_process_init.connect(_report_loaded)
        _app = pkgutil.resolve_name(request.loader)(namespace, request)
    return _app


def load_in_pool_process() -> None:
    """Set up a spawned pool process as a forked one is, which inherits it all."""
    if _app is None:
        # Celery connects Django's hooks on `worker_init`, which only the main process gets.
        try:
            app = load()
        except Exception as error:  # Celery would only start another process, for ever
            _Reporter().failed(error)
            raise
        for fixup in app._fixups:
            if isinstance(fixup, DjangoFixup):
                fixup.worker_fixup.install()


def _report_loaded(**_: Any) -> None:
    namespace, request = this_workers_request()
    namespace.write("RPUSH", request.key("loaded"), "")


class _Reporter(logging.Handler):
    """Tells the caller that the worker is ready, or of the error that ended it."""

    def __init__(self) -> None:
        super().__init__(logging.CRITICAL)
        self._namespace, self._request = this_workers_request()
        self._is_ready = False

    def ready(self, sender: Any, **named: Any) -> None:
        if spawns_children() and isinstance(sender.pool, TaskPool):
            # Celery does not wait for them, so their imports would use up a caller's timeout.
            for _ in range(sender.pool.num_processes):
                while not self._namespace.redis.blpop(self._request.key("loaded"), 1):
                    pass
        self._is_ready = True
        self._set("was ready", "")
        record_start(sender, self._namespace, self._request.sources, self._request.joins)
        self._reply("")

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:  # Celery's "Unrecoverable error"
            self.failed(record.exc_info[1])

    def refused(self, original: Function, context: Any, message: str, **_: Any) -> None:
        self.failed(LabError(f"The worker could not start.\n{message.strip()}"))

    def failed(self, error: BaseException) -> None:
        if self._is_ready:
            self._set("fatal", describe(error))
            if isinstance(error, PreconditionFailed):  # RabbitMQ's doing, and not a mishap of ours
                self._set("lost its server", "")
            elif self._namespace.redis.exists(self._namespace.key(OUTAGE)):
                self._set("lost its server", "")
                # Celery sends no signal for this one, and a running task can make it a long one.
                Recorder(StreamSink(self._namespace), "", ev.WORKER).record(ev.ShuttingDown("warm"))
        elif isinstance(error, LabError):
            self._reply(str(error))
        else:
            self._reply(f"The worker could not start.\n{users_traceback(error)}")

    def _set(self, name: str, text: str) -> None:
        self._namespace.write("SET", self._request.key(name), text)

    def _reply(self, error: str) -> None:
        self._namespace.write("RPUSH", self._request.reply, without_secrets(error))


def run() -> None:
    reporter = _Reporter()
    warnings.simplefilter("ignore", SecurityWarning)  # of running as root: `-W error` would stop us
    signals.worker_ready.connect(reporter.ready)
    logging.getLogger("celery.worker").addHandler(reporter)
    around(CLIContext, "error", reporter.refused)  # as when it will not run pickle as root
    around(Pidbox, "start", start_when_free)
    try:
        app = load()
        os.dup2(1, 2)  # from here on, errors are reported, and the log would only fill a file
        namespace, request = this_workers_request()
        install_hooks(namespace, ExitStack())
        _prepare_pool(app)
        app.conf.broker_connection_retry_on_startup = True
        hostname = f"--hostname=celery@{request.name}"
        app.worker_main(["worker", hostname, *DEFAULT_OPTIONS, *request.options])
    except SystemExit as stop:
        if stop.__context__ or isinstance(stop.code, str):  # printed, where nobody can see it
            reporter.failed(stop.__context__ or stop)
    except Exception as error:
        reporter.failed(error)


def _prepare_pool(app: Any) -> None:
    if FORCE_SPAWN:
        billiard.set_start_method("spawn", force=True)
    if spawns_children():  # before 5.7, such a child is not told that it must set itself up
        os.environ["FORKED_BY_MULTIPROCESSING"] = "1"
    # The pool would make itself a temporary folder, and a killed worker never removes it.
    vars(multiprocessing.current_process())["_config"]["tempdir"] = tempfile.gettempdir()
    AsynPool.timers = property(lambda pool: {pool.maintain_pool: POOL_CHECK_SECONDS})
    app.conf.imports = ("retrylab.worker.pool_child", *maybe_list(app.conf.imports))
    app.conf.worker_proc_alive_timeout = WORKER_START_SECONDS
    app.conf.worker_concurrency = app.conf.worker_concurrency or 1
