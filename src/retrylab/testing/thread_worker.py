"""A worker in a thread of the caller's process."""

import concurrent.futures.thread
import contextlib
import ctypes
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import billiard.pool
import redis
from celery import signals
from celery.app import trace
from celery.exceptions import WorkerShutdown
from celery.worker import state
from kombu.asynchronous import get_event_loop, set_event_loop

from retrylab import limits
from retrylab.errors import LabError
from retrylab.record.describe import describe
from retrylab.record.log import copy_log_line
from retrylab.record.patching import Function, Patch, apply, connect
from retrylab.record.recorder import Recorder, current_recorder, recording
from retrylab.record.watch import watch_worker
from retrylab.servers.sink import StreamSink
from retrylab.testing.lab import Lab, lab_or_none
from retrylab.testing.project_worker import BLOCK_IS_OVER, ProjectWorker
from retrylab.testing.receivers import celery_receivers, disconnect, receiver_in
from retrylab.testing.redirect_app import override
from retrylab.trace import events as ev
from retrylab.worker.hooks import install_hooks, record_start
from retrylab.worker.patches import install_patches

# The threads pool does not wake the worker's loop to acknowledge a message.
WAKE_SECONDS = 0.01
_LET_THROUGH = logging.INFO - 1  # a level that nobody else would set


class ThreadWorker(ProjectWorker):
    def __init__(
        self,
        lab: Lab,
        check_database: Callable[[], None],
        pool: str,
        concurrency: int,
        undo: ExitStack,
    ) -> None:
        super().__init__(lab, check_database)
        app, self._namespace = lab.app, lab.namespace
        self._pool = pool
        self._worker: Any = None
        self._may_start_tasks = True
        self._stopped = False
        self._ready = threading.Event()
        undo.enter_context(watch_worker(StreamSink(self._namespace)))
        install_hooks(self._namespace, undo)
        why = "No signal can keep a task from starting"
        targets = (f"celery.concurrency.{module}:apply_target" for module in ("solo", "thread"))
        apply([Patch(target, self._start_task, why) for target in targets], undo)
        connect(signals.task_received, self._note_time_limit, undo)
        _share_the_process(app, undo)
        self._thread = threading.Thread(
            target=self._run, args=(app, concurrency), name="real_worker", daemon=True
        )
        self._thread.start()
        try:
            if not self._ready.wait(limits.WORKER_START_SECONDS):
                raise LabError(f"The worker did not start within {limits.WORKER_START_SECONDS} s.")
        except BaseException:
            self._interrupt()
            raise
        if self._death:
            raise LabError(self._death)

    def _run(self, app: Any, concurrency: int) -> None:
        # It holds the patches itself, so that a task that will not stop still cannot dial out.
        with install_patches(), recording(Recorder(StreamSink(self._namespace), strand=ev.WORKER)):
            try:
                app.set_current()
                self._worker = app.WorkController(
                    hostname="celery@lab",
                    pool=self._pool,
                    concurrency=concurrency,
                    ready_callback=self._on_ready,
                    without_gossip=True,
                    without_mingle=True,
                    without_heartbeat=True,
                )
                self._worker.blueprint.start(self._worker)  # its own `start` only logs an error
            except WorkerShutdown:
                pass
            except BaseException as error:
                how = "died of" if self._ready.is_set() else "could not start:"
                if had_outage := bool(self._lab.outage_thread):  # its end is part of the story
                    current_recorder().record(ev.ShuttingDown("warm"))
                    self._worker.stop()  # which waits for the tasks that are running
                self._death = self._death or f"The worker {how} {describe(error)}"
                if had_outage:
                    current_recorder().record(ev.WorkerEnded(error=describe(error)))
            finally:
                self._death = self._death or "The worker was told to shut down."
                try:
                    with contextlib.suppress(WorkerShutdown):  # from `_interrupt`
                        if self._worker:
                            self._worker.stop()
                finally:
                    self._ready.set()

    def _on_ready(self, consumer: Any) -> None:
        if self._pool == "threads":
            consumer.timer.call_repeatedly(WAKE_SECONDS, lambda: None)
        signals.worker_ready.send(sender=consumer)
        record_start(consumer, self._namespace, [""])
        self._ready.set()

    def _note_time_limit(self, request: Any, **_: Any) -> None:
        task = request.task
        hard, soft = request.time_limits
        found = {
            "time limit": hard or task.time_limit or self._worker.time_limit,
            "soft time limit": soft or task.soft_time_limit or self._worker.soft_time_limit,
        }
        if has := " and ".join(f"a {what} of {s:g} s" for what, s in found.items() if s):
            current_recorder().record(
                ev.Noted(
                    f"{task.name.rpartition('.')[2]} has {has}, which the {self._pool} pool does"
                    ' not enforce. `pool="prefork"` does.'
                )
            )

    def _start_task(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs) if self._may_start_tasks else None

    def start_no_more(self) -> None:
        self._may_start_tasks = False

    def stop(self, patience: float) -> bool:
        if self._stopped:
            return True
        self._stopped, self._death = True, self._death or BLOCK_IS_OVER
        try:
            with contextlib.suppress(redis.RedisError):
                self._namespace.send_control("stop")
            self._thread.join(patience)
        finally:
            if stuck := self._thread.is_alive():
                self._interrupt()
                self._thread.join(0.1)
        return not stuck

    def _interrupt(self) -> None:
        """End the worker's threads as soon as each next runs a line of Python."""
        executor = getattr(getattr(self._worker, "pool", None), "executor", None)
        for thread in [*(executor._threads if executor else ()), self._thread]:
            ident, ending = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(WorkerShutdown)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ending)
            # Or Python would wait for it on the way out.
            vars(concurrent.futures.thread)["_threads_queues"].pop(thread, None)


def _share_the_process(app: Any, undo: ExitStack) -> None:
    """Note what a worker changes in its process, so that `undo` changes it back."""
    undo.callback(set_event_loop, get_event_loop())
    set_event_loop(None)
    undo.callback(setattr, billiard.pool, "Lock", billiard.pool.Lock)
    undo.callback(setattr, app.clock, "mutex", app.clock.mutex)
    undo.callback(state.reset_state)
    undo.callback(state.revoked.clear)
    override(app, "include", app.conf.include, undo)
    for task in app.tasks.values():
        undo.callback(setattr, task, "__trace__", task.__trace__)
    # Without these, a task whose `__call__` uses `super()` would not retry.
    trace.setup_worker_optimizations(app, "celery@lab")
    undo.callback(trace.reset_worker_optimizations, app)

    undo.callback(_disconnect_celerys_own, celery_receivers())
    _keep_get_for_the_caller(undo)
    _record_more_than_is_logged(undo)


def _disconnect_celerys_own(before: list[tuple[Any, Any]]) -> None:
    """Disconnect what the worker has connected, such as the hooks for Django's connections."""
    for signal, entry in celery_receivers():
        module = getattr(receiver_in(entry), "__module__", "")
        if (signal, entry) not in before and module.startswith("celery."):
            disconnect(signal, entry)


def _record_more_than_is_logged(undo: ExitStack) -> None:
    """Give the timeline Celery's INFO lines, and the project's handlers what they asked for."""
    celerys = logging.getLogger("celery")
    chosen = celerys.level
    undo.callback(celerys.setLevel, chosen)
    celerys.setLevel(min(celerys.getEffectiveLevel(), _LET_THROUGH))

    def handle(original: Function, logger: logging.Logger, record: logging.LogRecord) -> None:
        ours = logger.getEffectiveLevel() == _LET_THROUGH
        if ours and record.levelno < (chosen or logging.root.level):
            copy_log_line(lambda *_: None, logger, record)
        elif record.name.startswith("celery.") and record.exc_info:
            # Celery 5.2's tracebacks cannot be formatted, and pytest's handler raises that error.
            with contextlib.suppress(AttributeError):
                original(logger, record)
        else:
            original(logger, record)

    apply([Patch("logging:Logger.callHandlers", handle, "A level is for every handler")], undo)


def _keep_get_for_the_caller(undo: ExitStack) -> None:
    """Give each thread its own copy of the switch by which Celery forbids `get()` in a task."""
    switch = threading.local()

    def read(_: Function) -> bool:
        return getattr(switch, "on", not lab_or_none())

    def write(_: Function, on: bool) -> None:
        switch.on = on

    why = "`get()` must work in a test, and fail in a task"
    readers = ("celery.result", "celery.backends.redis", "celery.backends.rpc")
    writers = ("celery.result", "celery.worker.components")
    apply([Patch(f"{module}:task_join_will_block", read, why) for module in readers], undo)
    apply([Patch(f"{module}:_set_task_join_will_block", write, why) for module in writers], undo)
