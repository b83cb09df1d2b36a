"""Wrap other packages' functions, connect to their signals, and undo both."""

import functools
import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any, ParamSpec

from retrylab.errors import blame_dependency, dependency_error

Function = Callable[..., Any]
P = ParamSpec("P")

_wrapper_modules: set[str] = set()  # each module that has supplied a wrapper


@dataclass(frozen=True)
class Patch:
    """A function to wrap, its wrapper, and the reason why a signal will not do."""

    target: str  # as "module:Class.method"
    wrapper: Function  # called with the original, and then with the arguments
    why: str


def apply(patches: Iterable[Patch], undo: ExitStack) -> None:
    """Install patches until `undo` closes. If one does not fit, name the package that changed."""
    for patch in patches:
        module, _, path = patch.target.partition(":")
        owner, _, name = path.rpartition(".")
        try:
            undo.callback(around(pkgutil.resolve_name(f"{module}:{owner}"), name, patch.wrapper))
        except (ImportError, AttributeError) as error:
            # The target may be there, and fail to import something from another package.
            culprit = (isinstance(error, ImportError) and error.name) or module
            is_target = culprit.partition(".")[0] == module.partition(".")[0]
            problem = (
                f"it has no {patch.target}" if is_target else f"{module} cannot import from it"
            )
            raise dependency_error(culprit, problem) or error from error


def shared(install: Callable[[ExitStack], None]) -> Callable[[], ExitStack]:
    """Reference-count `install`: run it for the first caller, and undo it after the last.

    Each call of the result returns a stack, which the caller closes when it is done.
    """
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
    """Connect `receiver` to a Celery signal until `undo` closes."""
    signal.connect(receiver, weak=False)
    undo.callback(signal.disconnect, receiver)


def around(owner: object, name: str, wrapper: Function) -> Callable[[], None]:
    """Make `owner.name(...)` call `wrapper(original, ...)`. Return what undoes that."""
    original = getattr(owner, name)
    inherited = hasattr(owner, "__dict__") and name not in vars(owner)
    undone: list[bool] = []
    ours: Any
    if isinstance(original, property) and original.fget:
        ours = property(wrapped(original.fget, wrapper, undone))
    else:
        ours = wrapped(original, wrapper, undone)

    def undo() -> None:
        # Another library, such as Sentry, may have wrapped ours since. Its wrapper has to stay.
        if inspect.getattr_static(owner, name, None) is not ours:
            undone.append(True)
        elif inherited:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

    setattr(owner, name, ours)
    return undo


def wrapped(original: Function, wrapper: Function, undone: Sized = ()) -> Function:
    """Return a stand-in for `original` that calls `wrapper(original, ...)`, until `undone`."""
    _wrapper_modules.add(getattr(wrapper, "func", wrapper).__module__)  # it may be a partial

    @functools.wraps(original, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs) if undone else wrapper(original, *args, **kwargs)
        except BaseException as error:
            blame_dependency(error)
            # Celery stores tracebacks, which must be those of a plain worker. A bare `raise`
            # does not put this frame back.
            theirs = _skip_wrapper_frames(error.__traceback__) or error.__traceback__
            BaseException.with_traceback(error, theirs)
            raise

    return call


def passive_context(
    steps: Callable[P, Iterator[None]],
) -> Callable[P, AbstractContextManager[None]]:
    """Turn a generator function into a context manager that never sees the block's exception.

    `contextlib.contextmanager` assigns to the exception, which fails if a task's is frozen.
    """
    return functools.wraps(steps)(lambda *args, **kwargs: _PassiveContext(steps(*args, **kwargs)))


@dataclass
class _PassiveContext:
    steps: Iterator[None]

    def __enter__(self) -> None:
        next(self.steps)

    def __exit__(self, *_: object) -> None:
        next(self.steps, None)


def is_wrapper_frame(frame: FrameType) -> bool:
    """Whether a frame is the recorder's or a wrapper's, and so absent from a plain worker."""
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(f"{__package__}.") or module in _wrapper_modules


def _skip_wrapper_frames(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and is_wrapper_frame(traceback.tb_frame):
        traceback = traceback.tb_next
    return traceback
