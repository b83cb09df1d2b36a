"""What the lab adds to a worker's main process, or to the thread that stands for one."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from celery import signals
from celery.concurrency import solo
from celery.concurrency.prefork import TaskPool

from retrylab.record.consumer import queues_and_broker
from retrylab.record.patching import connect
from retrylab.record.recorder import Recorder
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import StreamSink
from retrylab.trace import events as ev
from retrylab.worker import socket_guard
from retrylab.worker.control import ControlListener
from retrylab.worker.runaways import Runaways


def install_hooks(namespace: Namespace, undo: ExitStack) -> None:
    runaways = Runaways(namespace.settings.attempts_per_task)
    connect(signals.task_received, runaways.count_attempt, undo)
    # After a kill, this process runs the task's failure hooks.
    connect(signals.task_received, socket_guard.install_for_crash_test, undo)
    ControlListener(namespace, undo)


def record_start(
    consumer: Any, namespace: Namespace, scopes: Iterable[str], joins: bool = False
) -> None:
    processes = consumer.pool.limit if isinstance(consumer.pool, TaskPool) else 0
    is_solo = isinstance(consumer.pool, solo.TaskPool)
    kind = ev.WorkerJoined if joins else ev.WorkerStarted
    conf, follows = consumer.app.conf, namespace.settings.follows_routes
    declared = [getattr(queue, "name", queue) for queue in conf.task_queues or ()]
    queues, broker = queues_and_broker(consumer)
    started = kind(queues, broker, follows, processes, declared, conf.task_default_queue, is_solo)
    for scope in scopes:
        Recorder(StreamSink(namespace), scope, ev.WORKER).record(started)
