"""Install our trace function beside any that is there, such as coverage's or a debugger's."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from types import FrameType
from typing import Any

from retrylab.record.patching import passive_context
from retrylab.record.recorder import recorder_or_none
from retrylab.record.uninterrupted import PAUSABLE


def _enter_frame(frame: FrameType, event: str, argument: Any) -> Any:
    recorder = recorder_or_none()
    return recorder.watch.enter(frame) if recorder and recorder.watch else None


PAUSABLE.append(_enter_frame)


class _ChainedTracer:
    """Calls another trace function, and then ours."""

    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        theirs = self._theirs(frame, event, argument)
        sys.settrace(self)  # coverage's C tracer puts itself back whenever it is called
        wants_lines = frame.f_trace_lines
        ours = _enter_frame(frame, event, argument)
        if not (theirs and ours):
            return theirs or ours
        frame.f_trace_lines = wants_lines

        def both(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal theirs
            theirs = theirs(frame, event, argument) or theirs
            ours(frame, event, argument)
            return both

        return both


@passive_context
def tracing() -> Iterator[None]:
    """Let the current attempt's watch see the frames that this thread enters."""
    recorder = recorder_or_none()
    with _installed(), recorder.watch.following() if recorder and recorder.watch else nullcontext():
        yield


@passive_context
def _installed() -> Iterator[None]:
    theirs = sys.gettrace()
    if theirs is _enter_frame or isinstance(theirs, _ChainedTracer):
        yield
        return
    sys.settrace(_ChainedTracer(theirs) if theirs else _enter_frame)
    try:
        yield
    finally:
        now = sys.gettrace()
        # A task that set a trace function of its own keeps it.
        if now is None or now is _enter_frame or isinstance(now, _ChainedTracer):
            sys.settrace(theirs)
