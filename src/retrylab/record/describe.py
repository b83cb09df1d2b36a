"""Short text for values and exceptions, the same on every run and every Celery version."""

import builtins
from collections.abc import Mapping, Sequence

from celery.exceptions import SoftTimeLimitExceeded

from retrylab.limits import VALUE_CHARACTERS
from retrylab.record.masking import MASK
from retrylab.record.recorder import recorder_or_none
from retrylab.trace.text import printable

# Their messages hold pids, job numbers, times or a task's arguments, or change between releases.
_NAME_ONLY_PACKAGES = ("celery", "billiard", "gevent")
_CLIENTS = ("redis", "kombu", "psycopg", "sqlalchemy", "django")
_WITH_A_REASON = frozenset(
    {
        "BackendGetMetaError",
        "BackendStoreError",
        "Ignore",
        "ImproperlyConfigured",
        "Reject",
        "UnpickleableExceptionWrapper",
    }
)


SECRETS: set[str] = set()  # the passwords of the lab's own servers


def without_secrets(text: str, limit: int | None = None) -> str:
    """Mask the lab's passwords and all hidden arguments, in the first `limit` characters or all."""
    for secret in list(SECRETS):
        text = text.replace(secret, MASK)
    return recorder.hidden.mask(text, limit) if (recorder := recorder_or_none()) else text


def shorten(text: str, limit: int = VALUE_CHARACTERS) -> str:
    """Mask the secrets in `text`, and truncate it. All recorded text comes through here."""
    text = without_secrets(text, limit)
    more = len(text) - limit
    return printable(f"{text[:limit]}… ({more:,} more characters)" if more > 0 else text)


def exception_name(error: BaseException) -> str:
    """Return an exception's class name, with its module if the name shadows a built-in."""
    kind = type(error)
    shadows = getattr(builtins, kind.__name__, kind) is not kind
    return f"{kind.__module__}.{kind.__name__}" if shadows else kind.__name__


def describe(value: object) -> str:
    """Return a short, masked repr of a value, or an exception's class and message."""
    return shorten(unmasked_repr(value))


def unmasked_repr(value: object) -> str:
    """Return the text that `describe` masks and truncates."""
    try:
        return _exception(value) if isinstance(value, BaseException) else _repr(value)
    except SoftTimeLimitExceeded:  # meant for the task, wherever it happens to be
        raise
    except Exception:  # a broken __repr__ must not change what the task does
        return f"<{type(value).__name__}>"


def _exception(error: BaseException) -> str:
    name = exception_name(error)
    package = type(error).__module__.partition(".")[0]
    if isinstance(error, SystemExit) or (
        package in _NAME_ONLY_PACKAGES and name not in _WITH_A_REASON
    ):
        return name
    is_lost = package in _CLIENTS and name.endswith(("ConnectionError", "OperationalError"))
    if is_lost and "connect" in str(error).lower():  # its text has a port, and an error number
        return name
    reason = error.args[0] if error.args else None
    if name == "Reject":  # its own text is the pair of its arguments
        text = _exception(reason) if isinstance(reason, BaseException) else str(reason or "")
    elif package == "amqp":  # its own text begins with numbers, and is too long to show whole
        text = str(getattr(error, "reply_text", None) or error)
    else:
        text = str(error)
    first, *more = text.strip().splitlines() or [""]
    more = [line for line in more if "://docs.celeryq." not in line]  # moves between releases
    rest = f" (and {len(more)} more line{'s' * (len(more) > 1)})" if more else ""
    return f"{name}: {first}{rest}".removesuffix(": ")


def _repr(value: object) -> str:
    """Return `repr(value)` with sets sorted: their order differs between processes."""
    match value:
        case set() | frozenset() if value and type(value) in (set, frozenset):
            members = "{" + ", ".join(sorted(map(_repr, value), key=lambda m: (len(m), m))) + "}"
            return members if isinstance(value, set) else f"frozenset({members})"
        case list() if type(value) is list:
            return f"[{', '.join(map(_repr, value))}]"
        case tuple() if type(value) is tuple:
            return f"({', '.join(map(_repr, value))}{',' * (len(value) == 1)})"
        case dict() if type(value) is dict:
            return "{" + ", ".join(f"{_repr(k)}: {_repr(v)}" for k, v in value.items()) + "}"
    return repr(value)


def describe_arguments(
    args: Sequence[object] | str | None, kwargs: Mapping[str, object] | str | None
) -> str:
    """Write arguments as in a call. Either may be text already, as an `argsrepr` is."""
    if isinstance(args, str):
        enclosed = args[:1] + args[-1:] in ("()", "[]")
        parts = [args[1:-1].removesuffix(",") if enclosed else args]
    else:
        parts = [unmasked_repr(value) for value in args or ()]
    if isinstance(kwargs, str):
        parts.append(kwargs)
    else:
        parts += [f"{name}={unmasked_repr(value)}" for name, value in (kwargs or {}).items()]
    return shorten(", ".join(filter(None, parts)))


def describe_stored(state: str, value: object) -> str:
    """Describe a backend's value, or return "" for a state whose value varies between runs."""
    return "" if state in ("PENDING", "STARTED", "RETRY", "REVOKED") else describe(value)
