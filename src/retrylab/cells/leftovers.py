"""What loading a cell changes in the caller's process, so that it can all be taken away again."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from celery import _state

from retrylab.cells import modules
from retrylab.record.patching import Function
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import current_namespace, namespace_or_none
from retrylab.testing.instances import instances_of
from retrylab.testing.receivers import celery_receivers, disconnect, receiver_in

_owned_receivers: list[tuple[Function, Namespace]] = []
# The shared tasks of modules that stay imported, and so will not offer them a second time.
_offered_once: list[tuple[ModuleType, Function]] = []


def receivers_of_this_namespace(original: Function, signal: Any, sender: Any) -> list[Any]:
    namespace = namespace_or_none()
    if namespace and not namespace.settings.runs_cells:
        return list(original(signal, sender))
    others = [r for r, owner in _owned_receivers if owner is not namespace and not owner.closed]
    return [receiver for receiver in original(signal, sender) if receiver not in others]


class Leftovers:
    def __init__(self, cell: ModuleType) -> None:
        self._cell = cell
        self.imported: dict[str, ModuleType] = {}
        self._path: list[str] = []
        self._environment: dict[str, tuple[str | None, str | None]] = {}  # before, and after
        self._receivers: list[tuple[Any, Any]] = []  # each signal, and its entry

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        names, path, environment = set(sys.modules), list(sys.path), dict(os.environ)
        entries = {id(entry): entry for _, entry in celery_receivers()}
        offers = set(_state._on_app_finalizers)
        _state._on_app_finalizers.update(o for module, o in _offered_once if _is_imported(module))
        try:
            yield
        finally:
            self.imported = {
                n: module for n, module in sys.modules.copy().items() if n not in names
            }
            self._path = [entry for entry in sys.path if sys.path.count(entry) > path.count(entry)]
            changed = {name for name, _ in os.environ.items() ^ environment.items()}
            self._environment = {n: (environment.get(n), os.environ.get(n)) for n in changed}
            self._receivers = [pair for pair in celery_receivers() if id(pair[1]) not in entries]
            for _, entry in self._receivers:
                if receiver := receiver_in(entry):
                    _owned_receivers.append((receiver, current_namespace()))
            # At once, or Celery would add these tasks to every later app, in place of its own.
            for offer in _state._on_app_finalizers - offers:
                _state._on_app_finalizers.remove(offer)
                if module := self.imported.get(_offered_by(offer)):
                    _offered_once.append((module, offer))
            self._disconnect_older_copies()

    def _disconnect_older_copies(self) -> None:
        """Disconnect the receivers of an earlier copy of a module that this cell has imported."""
        for signal, entry in celery_receivers():
            names = getattr(receiver_in(entry), "__globals__", {})
            fresh = self.imported.get(names.get("__name__", ""))
            if fresh and vars(fresh) is not names:
                _disconnect(signal, entry)

    def take_away(self, apps: list[Any], going: dict[str, ModuleType]) -> ExitStack:
        """Remove it all, with these modules. Closing the stack that is returned puts it back."""
        restore = modules.forget(going)
        _offered_once[:] = [pair for pair in _offered_once if _is_imported(pair[0])]
        gone = {self._cell.__name__, *going}

        offers = {offer for offer in _state._on_app_finalizers if _offered_by(offer) in going}
        _state._on_app_finalizers -= offers  # those of a module that a plain cell imported
        restore.callback(_state._on_app_finalizers.update, offers)

        for signal, entry in self._receivers:
            # One that a module connected as it was imported stays for as long as that module.
            owner = getattr(receiver_in(entry), "__module__", None)
            if owner in gone or owner not in self.imported:
                restore.callback(_disconnect(signal, entry))
        for signal, entry in _django_receivers():
            if getattr(receiver_in(entry), "__module__", None) in gone:
                restore.callback(_disconnect(signal, entry))

        for app in apps:  # one that stays imported would keep the old task of each name
            tasks = {name: task for name, task in app._tasks.items() if task.__module__ in gone}
            for name in tasks:
                del app._tasks[name]
            restore.callback(app._tasks.update, tasks)

        restore.callback(sys.path.__setitem__, slice(None), list(sys.path))
        for folder in dict.fromkeys(self._path):
            if folder in sys.path:
                sys.path.remove(folder)
        for name, (before, after) in self._environment.items():
            if os.environ.get(name) == after:  # or the notebook has set it since
                restore.callback(_set_variable, name, after)
                _set_variable(name, before)
        return restore


def _offered_by(offer: Function) -> str:
    """Return the module of the task that a finaliser adds to each app."""
    cells = dict(zip(offer.__code__.co_freevars, offer.__closure__ or (), strict=True))
    return str(cells["fun"].cell_contents.__module__) if "fun" in cells else ""


def _is_imported(module: ModuleType) -> bool:
    return sys.modules.get(module.__name__) is module


def _django_receivers() -> list[tuple[Any, Any]]:
    every = _django_signals(len(sys.modules))
    return [(signal, entry) for signal in every for entry in signal.receivers]


@functools.lru_cache(maxsize=1)
def _django_signals(modules_imported: int) -> list[Any]:
    """Search memory for Django's signals. That is slow, so it is repeated only after an import."""
    if not (dispatch := sys.modules.get("django.dispatch")):
        return []
    return instances_of(dispatch.Signal)


def _disconnect(signal: Any, entry: Any) -> Callable[[], None]:
    """Disconnect a receiver and forget its owner. Return a function that undoes both."""
    receiver = receiver_in(entry)
    owned = [pair for pair in _owned_receivers if pair[0] is receiver]
    _owned_receivers[:] = [pair for pair in _owned_receivers if pair[0] is not receiver]
    connect_again = disconnect(signal, entry)

    def undo() -> None:
        connect_again()
        _owned_receivers.extend(owned)

    return undo


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
