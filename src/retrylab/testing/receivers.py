"""Disconnect a receiver from a signal of Celery's or Django's, and connect it again."""

import weakref
from collections.abc import Callable
from typing import Any

from celery import signals


def celery_receivers() -> list[tuple[Any, Any]]:
    """Return each of Celery's signals with each of its entries."""
    every = (getattr(signals, name) for name in signals.__all__)
    return [(signal, entry) for signal in every for entry in signal.receivers]


def receiver_in(entry: Any) -> Any:
    """Return the receiver of an entry, which holds a key and the receiver or a weak reference."""
    return entry[1]() if isinstance(entry[1], weakref.ref) else entry[1]


def disconnect(signal: Any, entry: Any) -> Callable[[], None]:
    """Remove an entry, and return a function that puts it back."""

    def change(entries: list[Any]) -> None:
        signal.receivers[:] = entries  # in place, since others hold the list
        signal.sender_receivers_cache.clear()

    change([other for other in signal.receivers if other is not entry])
    return lambda: change([*signal.receivers, entry])
