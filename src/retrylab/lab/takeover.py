"""What the lab changes in Celery's behaviour, beyond watching it. book/lab.md tells learners."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from retrylab.errors import LabError
from retrylab.lab import addresses, leftovers, other_clients
from retrylab.lab.journal import Journal
from retrylab.record.patching import Function, Patch, apply
from retrylab.record.recorder import recorder_or_none
from retrylab.record.watch import watch_caller

# Each is called with the app and the task's name, and may refuse the message by raising.
before_sending: list[Callable[[Any, str], None]] = []


def _check_before_sending(original: Function, app: Any, /, *args: Any, **kwargs: Any) -> Any:
    if recorder_or_none():
        for check in before_sending:
            check(app, args[0] if args else kwargs.get("name", ""))
    return original(app, *args, **kwargs)


def _explain_failed_get(original: Function, result: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(result, *args, **kwargs)
    except Exception as error:
        journal = recorder_or_none()
        read_nothing = not isinstance(error, LabError) and not getattr(result, "_cache", None)
        if read_nothing and isinstance(journal, Journal) and (problem := journal.station.problem()):
            raise LabError(problem) from None
        raise


_OWN_SERVER = "The learner's own Redis is left alone"
_SHELL = "A variable from the shell must not override a cell's settings"
_DOWN = "A get() that fails because the lab is down says so"
_SETTINGS = "celery.app.utils:Settings"
_ignoring = addresses.ignore_environment

# fmt: off
PATCHES = [
    Patch("celery:Celery._connection", addresses.connect_broker, _OWN_SERVER),
    Patch("celery:Celery._get_backend", addresses.connect_backend, _OWN_SERVER),
    Patch("redis:Connection._connect", other_clients.connect, _OWN_SERVER),
    Patch("redis:SSLConnection._connect", other_clients.connect, _OWN_SERVER),
    Patch("redis:UnixDomainSocketConnection._connect", other_clients.connect, _OWN_SERVER),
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
    Patch("celery:Celery.send_task", _check_before_sending,
          "A cell that sends a task needs its worker first, and the worker must not send it again"),
    Patch("celery.utils.dispatch:Signal._live_receivers", leftovers.receivers_of_this_lease,
          "A notebook and its graders share a process, and must not hear each other's signals"),
]
# fmt: on

_installed: ExitStack | None = None


def take_over(watching: Callable[[], ExitStack] = watch_caller) -> None:
    """Once in a process. The patches act only where a recorder with the lab's sink is current."""
    global _installed
    if _installed is None:
        with watching() as undo:
            apply(PATCHES, undo)
            _installed = undo.pop_all()
