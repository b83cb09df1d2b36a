"""Find the values that a sender's `argsrepr` and `kwargsrepr` hide, so that they can be masked."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from celery.utils.saferepr import saferepr

from retrylab.record.describe import describe_arguments, unmasked_repr
from retrylab.record.masking import SHORTEST, stands_out
from retrylab.record.patching import Function
from retrylab.record.recorder import Recorder, recorder_or_none

REPRS = ("argsrepr", "kwargsrepr")
REPR_CHARACTERS = 1024  # Celery's own limit for both

Reprs = dict[str, str]  # the sender's own `argsrepr` and `kwargsrepr`, if it gave any

_FIELD_NAME = re.compile(r"[A-Za-z_-]+")
_COLLECTIONS = (list, tuple, set, frozenset)


def reprs_in(options: Mapping[str, Any]) -> Reprs:
    """Return the reprs among a call's options, a message's headers or a stamp."""
    given = (name for name in REPRS if options.get(name) is not None)
    return {name: str(options[name])[:REPR_CHARACTERS] for name in given}


def custom_reprs(headers: Mapping[str, Any], args: Any, kwargs: Any) -> Reprs:
    """Return the reprs of a received message that are not those that Celery writes by default."""
    as_json = str.maketrans("()", "[]", ",")  # which has turned each tuple into a list
    real = dict(zip(REPRS, (args, kwargs), strict=True))
    return {
        name: text
        for name, text in reprs_in(headers).items()
        if str(headers[name]).translate(as_json)
        != saferepr(real[name], REPR_CHARACTERS).translate(as_json)
    }


def describe_with_reprs(reprs: Reprs, args: Any, kwargs: Any) -> str:
    """Describe a call's arguments, with each repr in place of what it hides."""
    text = describe_arguments(reprs.get("argsrepr", args), reprs.get("kwargsrepr", kwargs))
    return text or "…" if reprs else text


def hide_arguments(recorder: Recorder, reprs: Reprs, args: Any, kwargs: Any) -> None:
    """Mask from now on each value that `reprs` stand in for and do not show."""
    if not reprs:
        return
    by_name = list(kwargs.values()) if isinstance(kwargs, Mapping) else kwargs
    hidden = [real for name, real in zip(REPRS, (args, by_name), strict=True) if name in reprs]
    shown = " ".join(reprs.values())
    texts = {text for value in _walk(hidden, into_objects=True) for text in _texts(value)}
    recorder.hide(text for text in texts if len(text) >= SHORTEST and not _shows(shown, text))


def hide_in_signatures(recorder: Recorder, body: Any) -> None:
    """Hide the arguments of the signatures in a message: a chain's rest, a callback and so on."""
    for value in _walk(body, into_objects=False):
        if isinstance(value, dict) and "task" in value and isinstance(value.get("options"), dict):
            reprs = reprs_in(value["options"])
            hide_arguments(recorder, reprs, value.get("args"), value.get("kwargs"))


def hide_in_retry_error(original: Function, error: Any, *args: Any, **kwargs: Any) -> None:
    """Mask the arguments that a MaxRetriesExceededError quotes, even those as short as 7."""
    original(error, *args, **kwargs)
    if (recorder := recorder_or_none()) and reprs_in(recorder.stamp):
        recorder.hide([f"args:{error.task_args} kwargs:{error.task_kwargs}"])


def fetch_first(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Learn what other processes have hidden, and then call a function that reads their results."""
    if recorder := recorder_or_none():
        recorder.fetch_hidden()
    return original(*args, **kwargs)


def _walk(root: object, into_objects: bool) -> Iterator[Any]:
    """Yield `root` and everything inside it, once each."""
    pending, seen = [root], set()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        yield value
        if isinstance(value, dict):
            pending += value.values()
        elif type(value) in _COLLECTIONS or (into_objects and isinstance(value, _COLLECTIONS)):
            pending += value  # type: ignore[arg-type]
        elif into_objects and not callable(value):
            fields = getattr(value, "__dict__", {})
            pending += (field for name, field in fields.items() if not name.startswith("_"))


def _texts(value: object) -> Iterator[str]:
    """Yield the text that `value` itself holds, apart from that of its members."""
    match value:
        case str():
            yield str.__str__(value)
        case bytes() | bytearray():
            yield from (value.decode(errors="replace"), repr(bytes(value))[2:-1])
        case dict():  # a key is data, unless it reads as the name of a field
            yield from (t for key in value for t in _texts(key) if not _FIELD_NAME.fullmatch(t))
        case None | bool() | list() | tuple() | set() | frozenset():
            pass
        case _:
            yield unmasked_repr(value)
            with contextlib.suppress(Exception):  # a broken __str__ must not fail the task
                yield str(value)


def _shows(shown: str, text: str) -> bool:
    places = re.finditer(re.escape(text), shown) if text in shown else ()
    return any(stands_out(shown, *place.span()) for place in places)
