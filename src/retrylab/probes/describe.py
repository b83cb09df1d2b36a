"""Short text for values and exceptions, the same on every run and every Celery version."""

from collections.abc import Mapping, Sequence

from retrylab.limits import VALUE_CHARACTERS

# Their messages hold pids and job numbers, or change between releases.
_NAME_ONLY = ("celery", "billiard", "kombu", "gevent")


def shorten(text: str, limit: int = VALUE_CHARACTERS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def describe(value: object) -> str:
    kind = type(value)
    try:
        if not isinstance(value, BaseException):
            return shorten(repr(sorted(value, key=repr) if isinstance(value, set) else value))
        if kind.__module__.partition(".")[0] in _NAME_ONLY or isinstance(value, SystemExit):
            return kind.__name__
        return shorten(f"{kind.__name__}: {value}".partition("\n")[0].removesuffix(": "))
    except Exception:  # a broken __repr__ must not change what the task does
        return f"<{kind.__name__}>"


def describe_arguments(args: Sequence[object] | None, kwargs: Mapping[str, object] | None) -> str:
    named = [f"{name}={describe(value)}" for name, value in (kwargs or {}).items()]
    return shorten(", ".join([*map(describe, args or ()), *named]))


def describe_stored(state: str, value: object) -> str:
    return "" if state in ("PENDING", "STARTED", "RETRY", "REVOKED") else describe(value)
