"""What the lab changes in any process that sends or runs tasks. book/lab.md tells users."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from celery import signals
from kombu.common import Broadcast

from retrylab.record.patching import Function, Patch, apply, connect, shared
from retrylab.record.recorder import HEADER, recorder_or_none
from retrylab.record.watch import watch_caller
from retrylab.servers import database_results
from retrylab.servers import patches as servers
from retrylab.servers.sink import namespace_or_none
from retrylab.trace.crash import PLAN
from retrylab.worker import crash_locks, crash_steps, reconnecting, redis_dates, socket_guard


def task_name(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
    """Return the short name of the task in a call of `send_task`."""
    return str(args[0] if args else kwargs.get("name", "")).rpartition(".")[2]


def _send_task(original: Function, app: Any, /, *args: Any, **kwargs: Any) -> Any:
    if namespace := namespace_or_none():
        namespace.refuse_if_closed()
        crash_steps.before_command(f"sending {task_name(args, kwargs)}")
    return original(app, *args, **kwargs)


def _stamp_plan(headers: Any, **_: Any) -> None:
    """Pass a crash test's plan on to the messages that a task sends."""
    recorder = recorder_or_none()
    if recorder and HEADER in headers and (plan := recorder.stamp.get(PLAN)):
        headers[HEADER][PLAN] = plan


def _follow_route(declare: Any, **_: Any) -> None:
    """Make the worker read each queue that a message is sent to, however it was routed."""
    if not ((namespace := namespace_or_none()) and namespace.settings.follows_routes):
        return
    for queue in declare or ():
        if queue.name not in namespace.queues and not isinstance(queue, Broadcast):
            namespace.queues.add(queue.name)
            namespace.send_control("consume", queue=queue.name)


@shared
def install_patches(undo: ExitStack) -> None:
    """Patch until the stack that is returned is closed. They act only inside the lab."""
    undo.enter_context(watch_caller())
    apply([*servers.PATCHES, *redis_dates.PATCHES, *reconnecting.PATCHES], undo)
    database_results.redirect(undo)
    apply([Patch("celery:Celery.send_task", _send_task, "Sending is a crash test's step")], undo)
    apply([Patch("redis.lock:Lock.acquire", crash_locks.acquire, "A kill leaves it held")], undo)
    connect(signals.before_task_publish, _stamp_plan, undo)
    connect(signals.before_task_publish, _follow_route, undo)
    connect(signals.task_prerun, socket_guard.install_for_crash_test, undo)
    connect(signals.task_prerun, crash_steps.begin_attempt, undo)
