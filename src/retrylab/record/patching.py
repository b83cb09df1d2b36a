"""Wrap a function of somebody else's, where no signal tells us enough, and unwrap it again."""

import functools
import pkgutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from types import TracebackType
from typing import Any, ParamSpec

from retrylab.errors import LabError

Function = Callable[..., Any]
P = ParamSpec("P")


@dataclass(frozen=True)
class Patch:
    target: str  # as "module:Class.method"
    wrapper: Function  # called with the original, and then with the arguments
    why: str


def apply(patches: Iterable[Patch], undo: ExitStack) -> None:
    for patch in patches:
        module, _, path = patch.target.partition(":")
        owner, _, name = path.rpartition(".")
        try:
            undo.callback(around(pkgutil.resolve_name(f"{module}:{owner}"), name, patch.wrapper))
        except (ImportError, AttributeError) as error:
            raise LabError(
                f"Celery {version('celery')} has no {patch.target}, which the lab relies on:"
                " upgrade Retry Lab, or choose another release of Celery."
            ) from error


def shared(install: Callable[[ExitStack], None]) -> Callable[[], ExitStack]:
    """Install for the first that asks. Undo when every stack that was returned has been closed."""
    lock, undo, holders = threading.RLock(), ExitStack(), 0

    def release() -> None:
        nonlocal holders
        with lock:
            holders -= 1
            if not holders:
                undo.close()

    def hold() -> ExitStack:
        nonlocal holders
        with lock, ExitStack() as held:
            holders += 1
            held.callback(release)
            if holders == 1:
                install(undo)
            return held.pop_all()

    return functools.update_wrapper(hold, install, updated=())


def connect(signal: Any, receiver: Function, undo: ExitStack) -> None:
    signal.connect(receiver, weak=False)
    undo.callback(signal.disconnect, receiver)


def around(owner: object, name: str, wrapper: Function) -> Callable[[], None]:
    """Make `owner.name(...)` call `wrapper(original, ...)`. Return what undoes that."""
    original = getattr(owner, name)
    inherited = hasattr(owner, "__dict__") and name not in vars(owner)
    if isinstance(original, property) and original.fget:
        setattr(owner, name, property(wrapped(original.fget, wrapper)))
    else:
        setattr(owner, name, wrapped(original, wrapper))
    return lambda: delattr(owner, name) if inherited else setattr(owner, name, original)


def wrapped(original: Function, wrapper: Function) -> Function:
    @functools.wraps(original, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return wrapper(original, *args, **kwargs)
        except BaseException as error:
            # Celery stores tracebacks, which must be those of a plain worker. A bare `raise`
            # does not put this frame back.
            theirs = _past_our_frames(error.__traceback__) or error.__traceback__
            BaseException.with_traceback(error, theirs)
            raise

    return call


def bracket(steps: Callable[P, Iterator[None]]) -> Callable[P, AbstractContextManager[None]]:
    """As `contextmanager`, but it never touches a task's exception, which may be frozen."""
    return functools.wraps(steps)(lambda *args, **kwargs: _Bracket(steps(*args, **kwargs)))


@dataclass
class _Bracket:
    steps: Iterator[None]

    def __enter__(self) -> None:
        next(self.steps)

    def __exit__(self, *_: object) -> None:
        next(self.steps, None)


def _past_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    ours = (
        "retrylab.record.",
        "retrylab.servers.",
        "retrylab.worker.",
        "retrylab.testing.",
        "retrylab.cells.",
    )
    while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith(ours):
        traceback = traceback.tb_next
    return traceback
