"""The learner's modules in the notebook's process. A fresh worker reads their latest edits."""

import ast
import contextlib
import importlib.util
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from celery import Celery

from retrylab.record.source import is_own_file

_BEFORE_THE_LAB = frozenset(sys.modules)
# Django cannot load a project twice in a process, so these stay, with their files' times.
_django_project: dict[str, float] = {}


def _file_of(module: object) -> str:
    return str((isinstance(module, ModuleType) and vars(module).get("__file__")) or "")


def _own_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if (file := _file_of(module)).endswith(".py")
        and is_own_file(file)
        and name not in ("__main__", "__mp_main__")
        and (name not in _BEFORE_THE_LAB or Path(file).is_relative_to(Path.cwd()))
    }


def reloadable_modules() -> dict[str, ModuleType]:
    own = _own_modules()
    registry = getattr(sys.modules.get("django.apps"), "apps", None)
    if registry and registry.ready:
        # The first time, any of them may be something that the project holds on to.
        packages = {_package(name) for name in _django_project or own}
        for name, module in own.items():
            if _package(name) in packages:
                _django_project.setdefault(name, _changed_at(module))
    return {name: module for name, module in own.items() if name not in _django_project}


def forget(modules: dict[str, ModuleType]) -> ExitStack:
    """Make the next import read them afresh. Closing the stack that is returned puts them back."""
    restore = ExitStack()
    for name, module in modules.items():
        package, _, attribute = name.rpartition(".")
        parent = {} if package in modules else getattr(sys.modules.get(package), "__dict__", {})
        # A package with no __init__.py stays, and `from package import module` would find it there.
        for holder, key in ((sys.modules, name), (parent, attribute)):
            if holder.get(key) is module:
                restore.callback(holder.update, {key: holder.pop(key)})
        # Bytecode passes for current after an edit of the same length in the same second.
        with contextlib.suppress(OSError):
            os.remove(importlib.util.cache_from_source(_file_of(module)))
    django: Any = sys.modules.get("django.conf")
    if django and getattr(django.settings._wrapped, "SETTINGS_MODULE", None) in modules:
        restore.callback(setattr, django.settings, "_wrapped", django.settings._wrapped)
        django.settings._wrapped = django.empty
    if modules:
        importlib.invalidate_caches()
    return restore


def edited_but_kept() -> list[str]:
    """Return the modules of a Django project that have changed since they were imported."""
    kept = _django_project.items()
    return [name for name, then in kept if _changed_at(sys.modules.get(name)) != then]


def apps_already_imported(source: str) -> list[Any]:
    """Return the apps in the packages that `source` imports, and that are imported already."""
    packages = set()
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                packages |= {_package(alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                packages.add(_package(node.module or ""))
    project = {_package(name) for name in _django_project}
    if packages & {"django", *project}:
        packages |= project
    packages -= {"celery", "retrylab", "django", *sys.stdlib_module_names}
    if not packages:
        return []
    modules = [module for name, module in sys.modules.copy().items() if _package(name) in packages]
    values = (value for module in modules for value in getattr(module, "__dict__", {}).values())
    # Not isinstance, which would wake a lazy object.
    return list(dict.fromkeys(value for value in values if issubclass(type(value), Celery)))


def _package(module: str) -> str:
    return module.partition(".")[0]


def _changed_at(module: object) -> float:
    with contextlib.suppress(OSError):
        return os.path.getmtime(_file_of(module))
    return 0
