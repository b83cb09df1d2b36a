"""What the lab changes in a caller's process, beyond what it changes in a worker's too."""

from contextlib import ExitStack
from typing import Any

from celery import signals

from retrylab.errors import LabError
from retrylab.record.patching import Function, Patch, apply, connect, shared
from retrylab.record.recorder import HEADER
from retrylab.testing import waiting
from retrylab.testing.lab import lab_or_none
from retrylab.trace.crash import PLAN
from retrylab.worker.patches import install_patches, task_name


def _send_task(original: Function, app: Any, /, *args: Any, **kwargs: Any) -> Any:
    if lab := lab_or_none():
        lab.before_sending(app, task_name(args, kwargs))
        lab.read_the_clock()  # a skip may have been on its way as the last wait ran out
    return original(app, *args, **kwargs)


def _explain_failed_get(original: Function, result: Any, /, *args: Any, **kwargs: Any) -> Any:
    lab = lab_or_none()
    try:
        if lab and (args[0] if args else kwargs.get("timeout")) is None:
            lab.before_endless_get(result)
        return original(result, *args, **kwargs)
    except Exception as error:
        read_nothing = not isinstance(error, LabError) and not getattr(result, "_cache", None)
        if lab and read_nothing and (problem := lab.workers.problem()):
            raise LabError(problem) from None
        raise


def _stamp_plan(headers: Any, **_: Any) -> None:
    """Send a crash test's plan with each message of its check."""
    if (lab := lab_or_none()) and lab.crash_run and HEADER in headers:
        headers[HEADER][PLAN] = lab.crash_run.plan


_DOWN = "A get() that fails because the lab is down says so"
_SKIP = "Delays are skipped while the caller waits"
_HOPELESS = "A get() ends once no result can come"
_WAITING_LOOPS = (
    "celery.backends.asynchronous:Drainer.drain_events_until",
    "celery.backends.base:SyncBackendMixin.wait_for",
    "celery.backends.base:BaseKeyValueStoreBackend.get_many",
)

PATCHES = [
    Patch("celery.result:AsyncResult.get", _explain_failed_get, _DOWN),
    Patch("celery.result:ResultSet.get", _explain_failed_get, _DOWN),
    Patch("celery.result:AsyncResult.get", waiting.get, _SKIP),
    Patch("celery.result:AsyncResult.wait", waiting.get, _SKIP),
    Patch("celery.result:ResultSet.join", waiting.get, _SKIP),
    Patch("celery.result:ResultSet.join_native", waiting.get, _SKIP),
    *(Patch(loop, waiting.poll_backend, _HOPELESS) for loop in _WAITING_LOOPS),
    Patch("celery:Celery.send_task", _send_task, "The worker has to be ready for the task"),
]


@shared
def install_caller_patches(undo: ExitStack) -> None:
    """Patch until the stack that is returned is closed. They act only for a lab's caller."""
    undo.enter_context(install_patches())
    apply(PATCHES, undo)
    connect(signals.before_task_publish, _stamp_plan, undo)
