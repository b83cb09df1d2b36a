"""What the lab changes in Celery's behaviour, beyond watching it. book/lab.md tells learners."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from celery import signals
from kombu.common import Broadcast

from retrylab.cells import leftovers
from retrylab.errors import LabError
from retrylab.record.patching import Function, Patch, apply, connect, shared
from retrylab.record.reading import members_of
from retrylab.record.recorder import recorder_or_none
from retrylab.record.watch import watch_caller
from retrylab.servers import addresses, other_clients
from retrylab.servers.sink import namespace_or_none
from retrylab.testing import crash_run, skipping
from retrylab.testing.lab import Lab
from retrylab.worker import crash_steps

# Each is called with the app and the task's name, and may refuse the message by raising.
before_sending: list[Callable[[Any, str], None]] = []


def _check_before_sending(original: Function, app: Any, /, *args: Any, **kwargs: Any) -> Any:
    if namespace := namespace_or_none():
        namespace.refuse_if_outlived()
        name = args[0] if args else kwargs.get("name", "")
        for check in before_sending:
            check(app, name)
        crash_steps.before_command(f"sending {str(name).rpartition('.')[2]}")
    return original(app, *args, **kwargs)


def _refuse_endless_get(result: Any) -> None:
    """A notebook's main thread cannot start a worker while it waits."""
    lab = recorder_or_none()
    if not isinstance(lab, Lab) or threading.current_thread() != threading.main_thread():
        return
    if lab.scope or lab.trial or lab.group.namespace.for_project:
        return
    lab.catch_up()
    if lab.has_no_worker and not all(m.ignored or m.ready() for m in members_of(result)):
        raise LabError(
            lab.group.problem()
            or "No worker is running, so get() would wait for ever: start one, or give a timeout."
        )


def _explain_failed_get(original: Function, result: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        if (args[0] if args else kwargs.get("timeout")) is None:
            _refuse_endless_get(result)
        return original(result, *args, **kwargs)
    except Exception as error:
        lab = recorder_or_none()
        read_nothing = not isinstance(error, LabError) and not getattr(result, "_cache", None)
        if read_nothing and isinstance(lab, Lab) and (problem := lab.group.problem()):
            raise LabError(problem) from None
        raise


def _follow_route(declare: Any, **_: Any) -> None:
    """A project's worker reads every queue that a message is sent to, however it was routed."""
    if not ((namespace := namespace_or_none()) and namespace.for_project):
        return
    for queue in declare or ():
        if queue.name not in namespace.queues and not isinstance(queue, Broadcast):
            namespace.queues.add(queue.name)
            namespace.order("consume", queue=queue.name)


_OWN_SERVER = "The learner's own Redis is left alone"
_SHELL = "A variable from the shell must not override a cell's settings"
_DOWN = "A get() that fails because the lab is down says so"
_SKIP = "Delays are skipped while the caller waits"
_SETTINGS = "celery.app.utils:Settings"
_ignoring = addresses.ignore_environment

# fmt: off
PATCHES = [
    Patch("celery:Celery._connection", addresses.connect_broker, _OWN_SERVER),
    Patch("celery:Celery._get_backend", addresses.connect_backend, _OWN_SERVER),
    Patch("redis:Connection._connect", other_clients.connect, _OWN_SERVER),
    Patch("redis:SSLConnection._connect", other_clients.connect, _OWN_SERVER),
    Patch("redis:UnixDomainSocketConnection._connect", other_clients.connect, _OWN_SERVER),
    Patch("redis.connection:AbstractConnection.send_packed_command", other_clients.redial,
          _OWN_SERVER),
    Patch("redis.asyncio.connection:AbstractConnection.send_packed_command",
          other_clients.redial_async, _OWN_SERVER),
    Patch("redis.asyncio:Connection._connect", other_clients.connect_async, _OWN_SERVER),
    Patch("redis.asyncio:UnixDomainSocketConnection._connect", other_clients.connect_async,
          _OWN_SERVER),
    Patch(f"{_SETTINGS}.broker_url", _ignoring("broker_url", "broker_host"), _SHELL),
    Patch(f"{_SETTINGS}.broker_read_url", _ignoring("broker_read_url", "broker_url"), _SHELL),
    Patch(f"{_SETTINGS}.broker_write_url", _ignoring("broker_write_url", "broker_url"), _SHELL),
    Patch(f"{_SETTINGS}.result_backend", _ignoring("result_backend", "CELERY_RESULT_BACKEND"),
          _SHELL),
    Patch("celery.loaders.base:BaseLoader.read_configuration", addresses.ignore_config_module,
          _SHELL),
    Patch("celery.fixups.django:fixup", addresses.ignore_absent_django, _SHELL),
    Patch("celery.result:AsyncResult.__del__", addresses.discard_handle,
          "A handle must not dial a Redis that is gone"),
    Patch("celery.result:AsyncResult.get", _explain_failed_get, _DOWN),
    Patch("celery.result:ResultSet.get", _explain_failed_get, _DOWN),
    Patch("celery.result:AsyncResult.get", skipping.skip_in_get, _SKIP),
    Patch("celery.result:AsyncResult.wait", skipping.skip_in_get, _SKIP),
    Patch("celery.result:ResultSet.join", skipping.skip_in_get, _SKIP),
    Patch("celery.result:ResultSet.join_native", skipping.skip_in_get, _SKIP),
    Patch("celery:Celery.send_task", _check_before_sending,
          "A cell that sends a task needs its worker first, and the worker must not send it again"),
    Patch("celery.utils.dispatch:Signal._live_receivers", leftovers.receivers_of_this_namespace,
          "A notebook and its graders share a process, and must not hear each other's signals"),
]
# fmt: on


@shared
def take_over(undo: ExitStack) -> None:
    """Until the stack that is returned is closed, and only where a lab's recorder is current."""
    undo.enter_context(watch_caller())
    apply(PATCHES, undo)
    connect(signals.before_task_publish, skipping.stamp_message, undo)
    connect(signals.before_task_publish, _follow_route, undo)
    connect(signals.before_task_publish, crash_run.stamp_message, undo)
    connect(signals.task_prerun, crash_steps.begin_attempt, undo)
    connect(signals.task_postrun, crash_steps.end_attempt, undo)
