"""Follow exceptions through an attempt: which line raised each, and which handler stopped it."""

import ast
import dis
import itertools
import sys
import traceback
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from celery.exceptions import Retry, TaskPredicate

from retrylab.record import source
from retrylab.record.describe import describe, exception_name
from retrylab.record.patching import Function
from retrylab.record.recorder import Recorder, recorder_or_none
from retrylab.trace import events as ev

_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)
# Celery's lines change with each release. contextlib only carries an exception to a generator.
_UNWATCHED = frozenset({"celery", "kombu", "billiard", "vine", "retrylab", "contextlib"})
_UNWATCHED |= {"sentry_sdk", "opentelemetry"}  # which wrap a task, and pass each exception on


def is_retry(error: BaseException) -> bool:
    """Whether `error` is a Retry for the worker. `apply()` handles an eager one itself."""
    return isinstance(error, Retry) and not error.is_eager


def track_from_creation(
    original: Function, error: BaseException, *args: Any, **kwargs: Any
) -> None:
    """Track a new Retry or soft time limit, so that it is recorded even if tracing misses it."""
    original(error, *args, **kwargs)
    if (recorder := recorder_or_none()) and recorder.watch:
        recorder.watch.tracked.append(error)


@dataclass(eq=False)
class _Search:
    """An exception that has come into a frame, and is looking for a handler there."""

    error: BaseException
    line: int  # the last that could have stopped it
    catcher: source.Catcher | None = None
    caught: bool = False


class ExceptionWatch:
    """Traces one attempt, to find where each exception is raised, caught and raised again.

    It only buffers events, because I/O here would let gevent switch tasks.
    """

    def __init__(self, recorder: Recorder, task_module: str) -> None:
        self.tracked: list[BaseException] = []
        self._recorder = recorder
        self._task_package = task_module.partition(".")[0]
        self._followed: dict[int, tuple[int, BaseException]] = {}  # by id, with its serial
        self._serials = itertools.count()
        self._held: set[int] = set()  # the serials that a handler has, and has not passed on
        self._displaced_at: dict[int, int] = {}  # lines, by the exception's id
        self._left: dict[int, CodeType] = {}  # the last function that each went out of
        self._last_cut: BaseException | None = None
        self._searches: dict[FrameType, list[_Search]] = {}

    def serial(self, error: BaseException) -> int | None:
        """Return the number of an exception within this attempt, if it is being followed."""
        return self._followed.get(id(error), (None,))[0]

    def following(self) -> AbstractContextManager[None]:
        """Return a context for the run of the task's function, a hook or a thread."""
        return nullcontext()

    def enter(self, frame: FrameType) -> Any:
        """Return the trace function for a frame that begins or resumes."""
        if self._searches and (caller := frame.f_back) and caller in self._searches:
            self._check_one_line_handlers(caller)
        if _package(frame) in _UNWATCHED:
            return None
        # Lines matter only while an exception is active, so that loops run at speed.
        frame.f_trace_lines = frame in self._searches
        return self._trace

    def _check_one_line_handlers(self, frame: FrameType) -> None:
        """Detect a match by a one-line handler, whose body starts with no line event."""
        for search in self._searches[frame]:
            if not search.caught and source.runs_one_line_handler(frame, search.catcher):
                self._caught(frame, search)

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            self._arrived(frame, argument[1])
        elif frame in self._searches:
            searches, instruction = self._searches[frame], _instruction(frame)
            if event == "line":
                self._end(frame, [s for s in list(searches) if not self._at_line(frame, s)])
            elif event == "return" and instruction.startswith("RETURN"):
                for search in searches:
                    self._caught(frame, search)
                self._end(frame, searches)
            elif event == "return" and "YIELD" not in instruction:
                self._left |= {id(search.error): frame.f_code for search in searches}
                del self._searches[frame]
        return self._trace

    def _end(self, frame: FrameType, over: list[_Search]) -> None:
        """Release handled exceptions, whose frames would otherwise keep files open."""
        self._searches[frame] = [search for search in self._searches[frame] if search not in over]
        if not self._searches[frame]:
            del self._searches[frame]
        for error in (search.error for search in over):
            needed = (search.error for rest in list(self._searches.values()) for search in rest)
            if not any(error is other for other in (*self.tracked, *needed)):
                self._followed.pop(id(error), None)

    def _arrived(self, frame: FrameType, error: BaseException) -> None:
        if isinstance(error, _CONTROL_FLOW):
            return
        searches = self._searches.get(frame, [])
        for search in searches:
            if search.error is error or search.caught:
                continue
            if search.catcher and search.line == frame.f_lineno:
                self._caught(frame, search)  # a one-line handler, or a `with`, has raised this
            elif not search.catcher:
                # Raised in a `finally`, this takes the other's place unless it is caught there.
                search.line = self._displaced_at[id(search.error)] = frame.f_lineno
        if self.serial(error) is None:
            if not (self._is_own(frame) or isinstance(error, TaskPredicate)):
                return
            if not self._follow(error, frame, frame.f_lineno):
                return
        self._note_reraised(error)
        self._displaced_at.pop(id(error), None)
        others = [search for search in searches if search.error is not error]
        self._searches[frame] = [*others, _Search(error, frame.f_lineno)]
        frame.f_trace_lines = True

    def _at_line(self, frame: FrameType, search: _Search) -> bool:
        """Process a line event, and return whether the exception is still active."""
        file, line = frame.f_code.co_filename, frame.f_lineno
        catcher = source.catchers(file).get(line)
        if _instruction(frame) == "PUSH_EXC_INFO":  # a `with`, just before it is told
            if search is self._searches[frame][-1]:
                self._reaches(search, catcher)
            return True
        if not _is_being_handled(search.error):
            self._caught(frame, search)
            return False
        # Python visits each `except` line on its way, so only a handler's body shows a match.
        if isinstance(search.catcher, ast.ExceptHandler) and source.in_body(search.catcher, line):
            self._caught(frame, search)
        if search.error is not sys.exception():
            return True
        if line in source.bare_raises(file):
            self._note_reraised(search.error)
        elif isinstance(catcher, ast.ExceptHandler):
            self._reaches(search, catcher)
        elif isinstance(catcher, ast.Return | ast.Break | ast.Continue) and not self._is_held(
            search
        ):
            self._reaches(search, catcher)
            self._caught(frame, search)
        return True

    def _reaches(self, search: _Search, catcher: source.Catcher | None) -> None:
        if catcher and catcher is not search.catcher:
            self._note_reraised(search.error)
            search.catcher, search.line, search.caught = catcher, catcher.lineno, False

    def _is_held(self, search: _Search) -> bool:
        return self.serial(search.error) in self._held

    def _caught(self, frame: FrameType, search: _Search) -> None:
        # If it is held already, a handler inside a context manager has been named.
        if not search.caught and id(search.error) in self._followed and not self._is_held(search):
            self._note_caught(search.error, frame, search.line)
        search.caught = True

    def _note_caught(self, error: BaseException, frame: FrameType, line: int) -> None:
        serial, _ = self._followed[id(error)]
        self._held.add(serial)
        where = source.quote(frame.f_code.co_filename, line)
        in_task = line if frame.f_code is self._recorder.code else 0  # it may be past that by now
        self._recorder.note(ev.Caught(serial, *where, not self._is_own(frame), line=in_task))

    def _note_reraised(self, error: BaseException) -> None:
        if (serial := self.serial(error)) is not None and serial in self._held:
            self._held.remove(serial)
            self._recorder.note(ev.Reraised(serial))

    def _follow(self, error: BaseException, frame: FrameType, line: int) -> bool:
        if not is_retry(error) and (
            error is self._last_cut or not self._recorder.has_room_for("steps")
        ):
            self._last_cut = error
            return False
        serial = next(self._serials)
        self._followed[id(error)] = serial, error
        where = source.quote(frame.f_code.co_filename, line)
        name = exception_name(error)
        in_cell = source.is_cell(frame.f_code.co_filename)
        raised = ev.Raised(serial, name, *where, describe(error), is_retry(error), in_cell)
        self._recorder.note(raised)
        return True

    def record_untraced(self, escaping: BaseException | None) -> None:
        """Record tracked exceptions that tracing missed: in C, in an older thread, or while off.

        A debugger switches it off, and so does a soft limit that arrives inside a trace function.
        The head of a caught exception's traceback is the frame in which it stopped.
        """
        tracked, self.tracked = self.tracked, []
        for error in tracked:
            frames = list(traceback.walk_tb(error.__traceback__))
            watched = [pair for pair in frames if _package(pair[0]) not in _UNWATCHED]
            missed = self.serial(error) is None
            if missed and not (watched and self._follow(error, *watched[-1])):
                continue
            stopped = error is not escaping and self.serial(error) not in self._held
            if stopped and frames and (is_retry(error) or (missed and frames[0] in watched)):
                self._note_where_it_stopped(error, *frames[0])

    def _note_where_it_stopped(self, error: BaseException, frame: FrameType, line: int) -> None:
        code = frame.f_code
        handler = self._displaced_at.get(id(error))
        if not handler and self._left.get(id(error)) is not code:
            handler = source.likely_catcher(code.co_filename, line, error)
        if handler:
            self._note_caught(error, frame, handler)
        else:
            serial, _ = self._followed[id(error)]
            self._held.add(serial)
            why = "not a handler, but the code that ran it, such as asyncio"
            self._recorder.note(ev.Caught(serial, f"the exit from {code.co_name}()", why))

    def _is_own(self, frame: FrameType) -> bool:
        """Whether a frame is the user's code. The task's package counts, even if installed."""
        return source.is_own_file(frame.f_code.co_filename) or _package(frame) == self._task_package


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _instruction(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _is_being_handled(error: BaseException) -> bool:
    current = sys.exception()
    for _ in range(100):  # a chain of contexts can be made into a ring
        if current is None or current is error:
            break
        current = current.__context__
    return current is error
