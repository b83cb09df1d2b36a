"""In a pool process: log the effects of an attempt, and bring the planned fault about at one."""

import builtins
import dis
import functools
import inspect
import sys
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from json import dumps, loads
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from retrylab.record import source
from retrylab.record.exceptions import ExceptionWatch
from retrylab.record.patching import passive_context
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import Recorder, is_writing, recorder_or_none, running_within
from retrylab.record.uninterrupted import uninterrupted
from retrylab.servers.sink import current_namespace
from retrylab.trace import events as ev
from retrylab.trace.crash import END, KILLS, PLAN, Effect, Place
from retrylab.worker import crash_effects as effects
from retrylab.worker.killing import kill_this_process, let_the_worker_catch_up

_SPINS = 500  # repeats of one call, with no sleep between them, that look like waiting
_CONTAINERS = frozenset({str, bytes, tuple, list, dict, set, frozenset})
# Library code with no effect of its own, by the task's package and by id, since hashing it is slow.
_plain_code: dict[str, dict[int, CodeType]] = defaultdict(dict)
_command: ContextVar[object] = ContextVar("command", default=None)  # asyncio's tasks inherit it


@dataclass
class _Thread:
    """Where one thread of an attempt has got to."""

    outer: set[FrameType]  # the frames around the task's function, a hook, or the thread's target
    places: dict[int, Place] = field(default_factory=dict)  # at its last effect, by frame id
    outermost: Place | None = None  # of those
    end: tuple[Place, CodeType] | None = None  # where the user's code returned
    stream: object = None  # the socket or file that the statement is writing to
    native_call: object = None
    repeats: Counter[object] = field(default_factory=Counter)
    has_slept: bool = False


class Stepper(ExceptionWatch):
    """Follows one attempt from effect to effect, with a profile function in each thread."""

    def __init__(self, recorder: Recorder, task_module: str) -> None:
        super().__init__(recorder, task_module)
        self._plan: Any = loads(recorder.stamp[PLAN])
        self._module = task_module
        self._threads: dict[int, _Thread] = {}
        self._commands: dict[FrameType, tuple[object, Effect]] = {}  # that have yet to return
        self._hidden: dict[tuple[CodeType, int], Effect | None] = {}
        self._shown: set[CodeType] = set()
        self._plain = _plain_code[self._task_package]
        self._has_ended = False
        # After a kill, there is nothing more to learn.
        self.follows_a_kill = self._plan["fault"] in KILLS and self._plan["visit"] <= int(
            current_namespace().redis.get(self._key("visits")) or 0
        )
        self._pause = threading.RLock()  # other threads stop at their next effect

    def following(self) -> AbstractContextManager[None]:
        return passive_context(self._follow_thread)()

    def _follow_thread(self) -> Iterator[None]:
        if self.follows_a_kill or threading.get_ident() in self._threads:
            yield
            return
        outer = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
        thread = self._threads[threading.get_ident()] = _Thread(outer)
        sys.setprofile(self._profile_function(thread))
        yield
        del self._threads[threading.get_ident()]
        sys.setprofile(None)
        outer.clear()
        if threading.current_thread() is threading.main_thread():
            is_the_task = not running_within()
            self._has_ended |= is_the_task
            if is_the_task or (self._has_ended and thread.outermost):
                self._step(thread, None, END)

    def enter(self, frame: FrameType) -> Any:
        tracer = super().enter(frame)
        if sys.getprofile() is None and (thread := self._threads.get(threading.get_ident())):
            _command.set(None)  # a signal handler's exception has switched it off
            sys.setprofile(self._profile_function(thread))
        if id(frame.f_code) in self._plain or not tracer or self._file_of(frame) is None:
            return tracer
        frame.f_trace_lines = True
        return self._trace_lines

    def _trace_lines(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._trace(frame, event, argument)
        if event == "line" and (thread := self._threads.get(threading.get_ident())):
            statement = source.statements(frame.f_code.co_filename).get(frame.f_lineno)
            if statement and statement.line == frame.f_lineno and self._is_watching():
                thread.stream = None
                self._look_for_hidden_effect(thread, frame, statement.calls)
        return self._trace_lines

    def _profile_function(self, thread: _Thread) -> Callable[[FrameType, str, Any], None]:
        """Return a function that drops most events at once, since a query has thousands."""
        plain, commands = self._plain, self._commands

        def profile(frame: FrameType, event: str, argument: Any) -> None:
            if event == "call":
                if id(frame.f_code) not in plain:
                    self._call(thread, frame)
            elif event == "return":
                if id(frame.f_code) not in plain or frame in commands:
                    self._leave(thread, frame)
            elif event == "c_call":
                owner = argument.__self__
                if type(owner) not in _CONTAINERS and (owner is not builtins or argument is print):
                    self._call_native(thread, frame, argument)
            elif thread.native_call is not None and thread.native_call == argument:
                thread.native_call = None
                self._log_end()

        return profile

    def _call(self, thread: _Thread, frame: FrameType) -> None:
        code = frame.f_code
        if effect := effects.command_in(frame):
            self.begin_command(frame, effect)
        elif code.co_name in ("sleep", "wait"):
            thread.has_slept = True
        elif self._file_of(frame) is None:
            if _is_the_labs(frame) or not effects.hidden_effect(code.co_names, frame):
                self._plain[id(code)] = code
            elif self._is_watching():
                self._look_for_hidden_effect(thread, frame, code.co_names)

    def _is_watching(self) -> bool:
        command = _command.get()
        in_command = command and any(command is each for each, _ in list(self._commands.values()))
        return not (in_command or is_writing() or self._recorder.is_over)

    def begin_command(self, frame: FrameType, effect: Effect) -> None:
        """Count all that a function does as one effect."""
        thread = self._threads.get(threading.get_ident())
        if thread and frame not in self._commands and self._is_watching():
            _command.set(command := object())
            self._commands[frame] = command, effect
            if effect is not effects.NOTHING:
                self._step(thread, frame, effect)

    def _call_native(self, thread: _Thread, frame: FrameType, function: Any) -> None:
        thread.has_slept |= function.__name__ == "sleep"
        if not (self._is_watching() and (found := effects.native_effect(function, frame))):
            return
        effect, stream = found
        if effect is not effects.RECEIVE and (stream is None or stream != thread.stream):
            self._step(thread, frame, effect, function.__name__)
        thread.stream = stream
        thread.native_call = None if effect is effects.SEND else function  # a reply ends that

    def _look_for_hidden_effect(self, thread: _Thread, frame: FrameType, names: Any) -> None:
        if (key := (frame.f_code, frame.f_lineno)) not in self._hidden:
            self._hidden[key] = effects.hidden_effect(names, frame)
        if effect := self._hidden[key]:
            self._step(thread, frame, effect)

    def _leave(self, thread: _Thread, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_flags & inspect.CO_COROUTINE and _is_suspended(frame):
            return
        if (command := self._commands.pop(frame, None)) and command[1] is not effects.NOTHING:
            self._log_end()
        if self._file_of(frame) is not None:
            thread.places.pop(id(frame), None)
            if not (thread.end and thread.end[1] is self._recorder.code):
                thread.end = self._place_of(frame), code

    def _step(
        self, thread: _Thread, frame: FrameType | None, effect: Effect, callee: str = ""
    ) -> None:
        """Bring about the fault if this is its step, and log the effect that is about to begin."""
        with self._pause, uninterrupted():
            stack = self._stack(thread, frame, callee) or {0: thread.end if not frame else None}
            found = {key: value or self._top_of_the_task() for key, value in stack.items()}
            # The step lies in the innermost function that both effects were made from.
            shared = [key for key in found if key in thread.places]
            place, code = found[shared[-1] if shared else next(iter(found))]
            previous = thread.places[shared[-1]] if shared else thread.outermost
            thread.places = {key: each for key, (each, _) in found.items()}
            thread.outermost, thread.stream = next(iter(thread.places.values())), None
            call = dumps([effect.what, *thread.places.values()])
            if call == self._plan["call"]:
                # Counted over every process, so that the fault comes once.
                visit = current_namespace().redis.incr(self._key("visits"))
                if visit == self._plan["visit"]:
                    self._disturb()
            step = {"place": place, "previous": previous, "call": call, "effect": effect}
            if code and code not in self._shown and not self._plan["fault"]:
                self._shown.add(code)
                lines = map(str.rstrip, source.lines_of(code))
                step["source"] = list(enumerate(lines, code.co_firstlineno))
            self._log("repeat" if _is_polling(thread, call, effect) else "begin", **step)

    def _stack(self, thread: _Thread, frame: FrameType | None, callee: str) -> dict[int, Any]:
        """Return the place and code of the user's frames, by id, from the task's function in."""
        found = []
        for each, _ in traceback.walk_stack(frame) if frame else ():
            if id(each.f_code) not in self._plain and self._file_of(each) is not None:
                place = self._place_of(each, leaving=callee in ("__exit__", "__aexit__"))
                found.append((id(each), (place, each.f_code)))
            if each.f_code is self._recorder.code or each in thread.outer:
                break
            callee = callee if _is_the_labs(each) else each.f_code.co_name
        return dict(reversed(found))

    def _top_of_the_task(self) -> tuple[Place, CodeType | None]:
        """Return the place for an effect that a library makes with none of the user's frames."""
        code = self._recorder.code
        if not code:
            return Place("", 0), None
        return Place(_path_from_package(code.co_filename, self._module), code.co_firstlineno), code

    def _place_of(self, frame: FrameType, leaving: bool = False) -> Place:
        statement = source.statements(frame.f_code.co_filename).get(frame.f_lineno)
        line = statement.line if statement else frame.f_lineno
        return Place(self._file_of(frame) or "", line, leaving)

    def _file_of(self, frame: FrameType) -> str | None:
        """Return the file of a frame of the user's, which is empty for a cell, or else None."""
        code = frame.f_code
        # A comprehension has a frame only before Python 3.12. Generated code has no source.
        is_own = self._is_own(frame) and not code.co_name.startswith("<")
        if not (is_own and source.statements(code.co_filename)):
            return None
        return _path_from_package(code.co_filename, effects.module_of(frame))

    def _disturb(self) -> None:
        namespace, recorder = current_namespace(), self._recorder
        fault, step = self._plan["fault"], self._plan["step"]
        if fault == "kill":
            recorder.record(ev.Disturbed("kills", f"kills the process {step}"))
            kill_this_process(namespace)
        elif fault == "kill-worker":  # the caller does, since it has to start another
            let_the_worker_catch_up(namespace)
            recorder.note(ev.Disturbed("kills", f"kills the worker {step}"))
            recorder.record(ev.Paused(ev.CRASH_TEST))
        else:
            recorder.record(ev.Disturbed("pauses", f"pauses it {step}"))
            namespace.send_control("copy", delivery=recorder.strand, as_rival=fault == "rival")
        while not (why := namespace.redis.blpop(self._key("go on"), 1)):
            pass
        recorder.note(ev.Resumed(ev.CRASH_TEST))
        recorder.record(ev.Disturbed("resumes", why[1]))

    def _log_end(self) -> None:
        if self._plan["fault"] not in ("", *KILLS):  # only to tell whether a copy is waiting
            with uninterrupted():
                self._log("end")

    def _log(self, kind: str, **details: Any) -> None:
        by = {"strand": self._recorder.strand, "thread": threading.get_ident()}
        entry = {"kind": kind, "at": RealTime.monotonic(), **by, **details}
        current_namespace().write("RPUSH", self._key("effects"), dumps(entry))

    def _key(self, name: str) -> str:
        return current_namespace().key("crash", self._plan["run"], name)


def _is_polling(thread: _Thread, call: str, effect: Effect) -> bool:
    """Count a call, and say whether it is made again on the same thing, as if to wait for it."""
    thread.repeats[key := (call, effect.touches[:1])] += 1
    if thread.repeats[key] == 1:
        thread.has_slept = False
    return thread.has_slept or thread.repeats[key] > _SPINS


def _is_the_labs(frame: FrameType) -> bool:
    return effects.module_of(frame).startswith("retrylab.")


def _is_suspended(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("YIELD_VALUE", "RESUME")


@functools.cache
def _path_from_package(file: str, module: str) -> str:
    """Return a file's path from its top package, so that two files called tasks.py stay apart."""
    path = Path(file)
    depth = module.count(".") + (path.name == "__init__.py")
    return "" if path.name.startswith("<cell") else "/".join(path.parts[-1 - depth :])


def begin_attempt(task: Any, **_: Any) -> None:
    recorder, module = recorder_or_none(), task.__module__ or ""
    is_celerys = task.name.startswith("celery.") and module.startswith("celery.")
    is_planned = recorder and recorder.watch and PLAN in recorder.stamp
    if recorder and is_planned and not (task.request.is_eager or is_celerys):
        recorder.watch = Stepper(recorder, module)


def before_command(what: str) -> None:
    """Count all that the calling function does from here on as one effect."""
    if stepper := _stepper():
        stepper.begin_command(sys._getframe(1), Effect(what))


def follows_a_kill() -> bool:
    """Say whether this attempt began after a crash test's kill."""
    return bool((stepper := _stepper()) and stepper.follows_a_kill)


def _stepper() -> Stepper | None:
    recorder = recorder_or_none()
    return recorder.watch if recorder and isinstance(recorder.watch, Stepper) else None
