"""What the lab adds to a worker's main process, or to the thread that stands for one."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from celery import signals
from celery.concurrency.prefork import TaskPool

from retrylab import limits
from retrylab.record.consumer import queues_and_broker
from retrylab.record.patching import connect
from retrylab.record.recorder import Recorder
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import StreamSink
from retrylab.trace import events as ev
from retrylab.worker.control import Orders
from retrylab.worker.runaways import Runaways


def attend(namespace: Namespace, undo: ExitStack) -> None:
    most = limits.ATTEMPTS_PER_PROJECT_TASK if namespace.for_project else limits.ATTEMPTS_PER_TASK
    connect(signals.task_received, Runaways(most).count_attempt, undo)
    Orders(namespace, undo)


def announce(
    consumer: Any, namespace: Namespace, scopes: Iterable[str], joins: bool = False
) -> None:
    processes = consumer.pool.limit if isinstance(consumer.pool, TaskPool) else 0
    kind = ev.WorkerJoined if joins else ev.WorkerStarted
    started = kind(*queues_and_broker(consumer), namespace.for_project, processes)
    for scope in scopes:
        Recorder(StreamSink(namespace), scope, ev.WORKER).record(started)
