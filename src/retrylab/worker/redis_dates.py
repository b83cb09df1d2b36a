"""Give Redis, whose own clock is real, the real date for an expiry that a task names by date."""

import functools
import inspect
from datetime import datetime, timedelta
from typing import Any

from retrylab.record.patching import Function, Patch
from retrylab.worker import wall_clock

# For each command: its arguments that are dates, and how many of their units make a second.
_DATES = {
    "expireat": {"when": 1},
    "pexpireat": {"when": 1000},
    "set": {"exat": 1, "pxat": 1000},
    "getex": {"exat": 1, "pxat": 1000},
}
_signature = functools.cache(inspect.signature)


def _has_a_server(client: Any) -> bool:
    kind = getattr(getattr(client, "connection_pool", None), "connection_class", None)
    return str(getattr(kind, "__module__", "")).startswith("redis.")


def _with_real_dates(dates: dict[str, int], original: Function, /, *a: Any, **kw: Any) -> Any:
    # A stand-in, such as fakeredis, reads this process's clock.
    if not ((ahead := wall_clock.ahead()) and _has_a_server(a[0])):
        return original(*a, **kw)
    call = _signature(original).bind(*a, **kw)
    for name, units in dates.items():
        if isinstance(date := call.arguments.get(name), datetime):
            call.arguments[name] = date - timedelta(seconds=ahead)
        elif isinstance(date, int) and not isinstance(date, bool):
            call.arguments[name] = date - round(ahead * units)
    return original(*call.args, **call.kwargs)


PATCHES = [
    Patch(
        f"redis.commands.core:BasicKeyCommands.{command}",
        functools.partial(_with_real_dates, dates),
        "The key would outlive its date by all that has been skipped",
    )
    for command, dates in _DATES.items()
]
