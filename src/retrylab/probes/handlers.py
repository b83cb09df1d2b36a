"""Follow exceptions through the learner's own frames: which line raised, and which caught."""

import ast
import dis
import functools
import linecache
import os
import sys
from types import FrameType
from typing import Any

from retrylab.limits import STEPS_PER_ATTEMPT
from retrylab.probes.describe import describe, shorten
from retrylab.probes.recorder import Recorder
from retrylab.trace import events as ev
from retrylab.worker.cell import is_learners_file

Catcher = ast.ExceptHandler | ast.With | ast.Return | ast.Break | ast.Continue

_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)


class ExceptionWatch:
    """Watches one attempt. It only notes events: I/O here would let gevent switch tasks."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._seen: list[BaseException] = []
        self._latest: BaseException | None = None
        self._last_catch: tuple[int, Catcher] | None = None
        self._leaving: dict[FrameType, tuple[BaseException, ast.With, object]] = {}

    def serial(self, error: BaseException | None) -> int | None:
        return next((index for index, seen in enumerate(self._seen) if seen is error), None)

    def enter(self, frame: FrameType) -> Any:
        """Return the trace function for a new frame, if it is the learner's."""
        if not is_learners_file(frame.f_code.co_filename):
            return None
        frame.f_trace_lines = False  # until an exception comes by, so that loops run at speed
        return self._trace

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            self._raised(frame, argument[1])
        else:
            self._check_with_block(frame, event)
            if event == "line":
                self._check_handler(frame)
        return self._trace

    def _raised(self, frame: FrameType, error: BaseException) -> None:
        if isinstance(error, _CONTROL_FLOW):
            return
        frame.f_trace_lines = True
        self._latest = error
        self._leaving.pop(frame, None)
        if self.serial(error) is None and len(self._seen) <= STEPS_PER_ATTEMPT:
            self._seen.append(error)
            line = _at_line(frame, frame.f_lineno)
            serial, name = len(self._seen) - 1, type(error).__name__
            self._recorder.note(ev.Raised(serial, name, *line, describe(error)))

    def _check_handler(self, frame: FrameType) -> None:
        catcher = _catchers(frame.f_code.co_filename).get(frame.f_lineno)
        # A `with` line is visited just before the exception becomes the current one.
        error = self._latest if _instruction(frame) == "PUSH_EXC_INFO" else sys.exception()
        if error is None or catcher is None or self.serial(error) is None:
            return
        if isinstance(catcher, ast.With):
            self._leaving[frame] = error, catcher, self._last_catch
        elif not isinstance(catcher, ast.ExceptHandler) or _matches(catcher, error, frame):
            self._caught(frame, error, catcher)

    def _check_with_block(self, frame: FrameType, event: str) -> None:
        """A `with` stopped the exception if the frame goes on without it."""
        if frame not in self._leaving:
            return
        error, block, catch_before = self._leaving.pop(frame)
        if self._last_catch != catch_before:
            return  # a handler inside the context manager has been named already
        returning = _instruction(frame).startswith("RETURN")
        if sys.exception() is not error and (event == "line" or returning):
            self._caught(frame, error, block)

    def _caught(self, frame: FrameType, error: BaseException, catcher: Catcher) -> None:
        serial = self.serial(error)
        if serial is not None and self._last_catch != (serial, catcher):
            self._last_catch = serial, catcher
            line = _at_line(frame, catcher.lineno)
            self._recorder.note(ev.Caught(serial, type(error).__name__, *line))


def _instruction(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _at_line(frame: FrameType, number: int) -> tuple[str, str]:
    file = frame.f_code.co_filename
    place = f"line {number}" if file.startswith("<") else f"{os.path.basename(file)}:{number}"
    return place, shorten(linecache.getline(file, number).strip())


@functools.cache
def _catchers(file: str) -> dict[int, Catcher]:
    """The lines that can stop an exception: `except`, `with`, and a jump out of `finally`."""
    found: dict[int, Catcher] = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.ExceptHandler | ast.With):
            found[node.lineno] = node
        elif isinstance(node, ast.Try):
            for inner in (n for statement in node.finalbody for n in ast.walk(statement)):
                if isinstance(inner, ast.Return | ast.Break | ast.Continue):
                    found[inner.lineno] = inner
    return found


def _matches(handler: ast.ExceptHandler, error: BaseException, frame: FrameType) -> bool:
    # Python visits every `except` line on its way, including those that do not match.
    if handler.type is None:
        return True
    try:
        return isinstance(error, eval(ast.unparse(handler.type), frame.f_globals, frame.f_locals))
    except Exception:
        return False  # the task is about to meet the same error, and report it
