"""What the lab changes in a process that loads cells. book/lab.md tells learners."""

import importlib.util
import os
import sys
from contextlib import ExitStack
from typing import Any

from retrylab.cells import cell, leftovers
from retrylab.record.patching import Function, Patch, apply, shared
from retrylab.servers.sink import namespace_or_none
from retrylab.testing.patches import install_caller_patches


def _in_a_cell() -> bool:
    """Say whether the environment is only the learner's shell, and not a project's settings."""
    return bool((namespace := namespace_or_none()) and namespace.settings.runs_cells)


def _without_environment(*names: str) -> Function:
    """Return a wrapper that reads the first of these settings, and no variable above them."""

    def read(original: Function, settings: Any) -> Any:
        return settings.first(*names) if _in_a_cell() else original(settings)

    return read


def _ignore_config_module(original: Function, loader: Any, *args: Any, **kwargs: Any) -> Any:
    return None if _in_a_cell() else original(loader, *args, **kwargs)


def _ignore_absent_django(original: Function, app: Any, *args: Any) -> Any:
    """Skip Celery's Django support if the shell names the settings of some other project."""
    package = os.environ.get("DJANGO_SETTINGS_MODULE", "").partition(".")[0]
    is_absent = package and not (package in sys.modules or importlib.util.find_spec(package))
    return None if is_absent and _in_a_cell() else original(app, *args)


_SHELL = "A variable from the shell must not override a cell's settings"
_SETTINGS = {
    "broker_url": "broker_host",
    "broker_read_url": "broker_url",
    "broker_write_url": "broker_url",
    "result_backend": "CELERY_RESULT_BACKEND",
}

# fmt: off
PATCHES = [
    *(Patch(f"celery.app.utils:Settings.{name}", _without_environment(name, fallback), _SHELL)
      for name, fallback in _SETTINGS.items()),
    Patch("celery.loaders.base:BaseLoader.read_configuration", _ignore_config_module, _SHELL),
    Patch("celery.fixups.django:fixup", _ignore_absent_django, _SHELL),
    Patch("celery:Celery.send_task", cell.refuse_while_loading,
          "The notebook sends a cell's tasks, and the worker must not send them again"),
    Patch("celery.utils.dispatch:Signal._live_receivers", leftovers.receivers_of_this_namespace,
          "A notebook and its graders share a process, and must not hear each other's signals"),
]
# fmt: on


@shared
def install_cell_patches(undo: ExitStack) -> None:
    """Patch until the stack that is returned is closed. They act only inside the lab."""
    undo.enter_context(install_caller_patches())
    apply(PATCHES, undo)
