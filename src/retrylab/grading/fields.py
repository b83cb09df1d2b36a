"""Validate the fields of what a lesson's module defines, so that an error names its line."""

import inspect
from collections.abc import Callable
from typing import TypeGuard

from retrylab.errors import LabError


def expect(owner: object, field: str, holds: bool, expected: str) -> None:
    """Raise a `LabError` that says what the field must be, unless `holds`."""
    if not holds:
        raise LabError(f"The {type(owner).__name__}'s `{field}` must be {expected}.")


def expect_texts(owner: object, *fields: str) -> None:
    for field in fields:
        expect(owner, field, is_text(getattr(owner, field)), "one text")


def is_text(value: object) -> bool:
    return isinstance(value, str)


def is_list(value: object, fits: Callable[[object], bool], least: int = 0) -> bool:
    return isinstance(value, list | tuple) and len(value) >= least and all(map(fits, value))


def is_function(value: object, arguments: int = 1) -> bool:
    try:
        if callable(value):
            inspect.signature(value).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:  # one that is written in C may have no signature
        pass
    return callable(value)


def is_count(value: object) -> TypeGuard[int]:
    return type(value) is int and value > 0
