"""Get the caller's app, as it is now, into a worker's process.

A forked process has it already. A spawned one, as on macOS, imports it and is given its settings.
"""

import base64
import contextlib
import importlib
import inspect
import os
import pickle
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import billiard

from retrylab.errors import LabError
from retrylab.testing import django_database
from retrylab.testing.instances import instances_of
from retrylab.testing.user_patches import active_patches
from retrylab.worker.options import spawns_children

UNSEEN_PATCH = (
    "Here a prefork worker starts new interpreters, which cannot be given the patch of {}: use"
    " `patch` on a module or a class, with a function from the top level of a module, or leave"
    " out `pool`."
)

_forked_with: Any = None


def spawns(app: Any) -> bool:
    """Say whether a prefork worker for this app has to start new interpreters."""
    methods = (billiard.get_start_method(allow_none=True), app.conf.get("worker_pool_start_method"))
    return spawns_children() or "spawn" in methods


@contextlib.contextmanager
def packed(app: Any) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the text for `unpack`, and variables to set. Start the process inside this block."""
    global _forked_with
    django_database.close_connections()
    _forked_with = app
    try:
        yield _for_new_interpreter(app) if spawns(app) else ("", {})
    finally:
        _forked_with = None


def _for_new_interpreter(app: Any) -> tuple[str, dict[str, str]]:
    modules = {task.__module__ for task in app.tasks.values()}
    if "__main__" in modules or not (name := _global_name(app)):
        raise LabError(
            "Here a prefork worker starts new interpreters, which must import the app and its"
            " tasks: define them at the top level of a module, or leave out `pool`."
        )
    environment = {}
    if django := django_database.settings_for_another_process():
        # The project's own would take their place, and those name the developer's servers.
        if lost := [name for name in ("DATABASES", "CACHES") if not pickled({"": django[name]})]:
            raise LabError(
                f"Here a prefork worker starts new interpreters, and {lost[0]} cannot be pickled"
                " for them: put only plain values in that setting, or leave out `pool`."
            )
        environment["DJANGO_SETTINGS_MODULE"] = f"{__package__}.django_settings"
    project = {
        "path": [os.path.abspath(folder) for folder in sys.path],
        "app": name,
        "modules": modules,
        "changes": pickled(app.conf.changes),
        "patches": [
            _packed_patch(target, name)
            for target, name in active_patches()
            if not any(target is carried for carried in (os.environ, app.conf, app.conf.changes))
        ],
        "django": django and pickled(django),
    }
    return base64.b64encode(pickle.dumps(project)).decode(), environment


def _packed_patch(target: Any, name: str) -> bytes:
    value = inspect.getattr_static(target, name, None)
    if isinstance(target, ModuleType | type) and getattr(value, "__module__", "") != "__main__":
        with contextlib.suppress(Exception):
            return pickle.dumps(
                (target if isinstance(target, type) else target.__name__, name, value)
            )
    raise LabError(UNSEEN_PATCH.format(f"`{name}`"))


def _global_name(app: Any) -> str | None:
    """Return "module:name" for the first module that holds the app, which is where it was made."""
    for module_name, module in sys.modules.copy().items():
        if not module_name.startswith(("celery.", "retrylab.", "__m")):
            for name, value in list(getattr(module, "__dict__", {}).items()):
                if value is app:
                    return f"{module_name}:{name}"
    return None


def pickled(settings: Mapping[str, Any]) -> dict[str, bytes]:
    """Pickle each value that can be. The others keep what importing the project gives them."""
    found = {}
    for name, value in settings.items():
        with contextlib.suppress(Exception):
            found[name] = pickle.dumps(value)
    return found


def opened(project: str) -> dict[str, Any]:
    contents: dict[str, Any] = pickle.loads(base64.b64decode(project))
    sys.path[:] = contents["path"]
    return contents


def unpack(project: str) -> Any:
    if _forked_with is not None:
        _leave_the_callers_connections()
        return _forked_with
    contents = opened(project)
    if contents["django"]:
        ours = os.environ["DJANGO_SETTINGS_MODULE"]
        importlib.import_module("django").setup()
        os.environ["DJANGO_SETTINGS_MODULE"] = ours  # a project may set it outright
    app = pkgutil.resolve_name(contents["app"])
    app.conf.changes.update({name: pickle.loads(v) for name, v in contents["changes"].items()})
    for module in contents["modules"]:
        importlib.import_module(module)
    for target, name, value in map(pickle.loads, contents["patches"]):
        setattr(importlib.import_module(target) if isinstance(target, str) else target, name, value)
    return app


def _leave_the_callers_connections() -> None:
    """Empty SQLAlchemy's pools, or a task would share the test's socket to its database."""
    if engines := sys.modules.get("sqlalchemy.engine"):
        for engine in instances_of(engines.Engine):
            engine.dispose(close=False)
