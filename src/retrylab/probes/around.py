"""Wrap a method of Celery's, where no signal tells us enough."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def around(owner: object, name: str, wrapper: Function) -> None:
    """Make `owner.name(...)` call `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)
