"""Remember which of the user's connections go to the lab, so that they can be changed back."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from retrylab.servers.namespace import Namespace

_SETTINGS, _UNDO = "_retrylab_settings", "_retrylab_undo"

_redirected: dict[Namespace, WeakSet[Any]] = defaultdict(WeakSet)


def needs_review(connection: Any, namespace: Namespace | None) -> bool:
    """Say, once for each change, that a connection was last used under other settings."""
    settings = namespace and namespace.settings
    last, vars(connection)[_SETTINGS] = vars(connection).get(_SETTINGS), settings
    return last is not settings


def remember(connection: Any, namespace: Namespace, undo: Callable[[Any], None]) -> None:
    """Note that a connection goes to the lab, until `undo` is called with it."""
    vars(connection)[_UNDO] = undo
    _redirected[namespace].add(connection)


def is_redirected(connection: Any) -> bool:
    return _UNDO in vars(connection)


def restore(connection: Any) -> None:
    """Point a connection at its own server again, if it was redirected."""
    if undo := vars(connection).pop(_UNDO, None):
        undo(connection)


def restore_all(namespace: Namespace) -> None:
    for connection in list(_redirected.pop(namespace, ())):
        vars(connection).pop(_SETTINGS, None)
        restore(connection)
