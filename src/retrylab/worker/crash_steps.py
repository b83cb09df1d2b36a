"""In a pool process: count the steps of an attempt, or bring the planned fault about at one."""

import itertools
import json
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from retrylab import limits
from retrylab.record import source
from retrylab.record.exceptions import ExceptionWatch
from retrylab.record.recorder import Recorder, recorder_or_none
from retrylab.record.uninterrupted import uninterrupted
from retrylab.servers.sink import current_namespace
from retrylab.trace import events as ev
from retrylab.trace.crash import AFTER, PLAN, Place, Step
from retrylab.worker.killing import kill_this_process

# Where a library sends one command or query. `redis_client` and the site announce their own.
_COMMANDS = {
    ("redis.client", "execute_command"): "to Redis",
    ("django.db.backends.utils", "_execute"): "a query",
    ("sqlalchemy.engine.default", "do_execute"): "a query",
}
_NOT_FOR_THE_TASK = ("celery.", "kombu.", "retrylab.", "django_celery_results.")


@dataclass
class _Position:
    """Where one of the user's functions has got to."""

    place: Place
    is_one_call: bool = False  # so the step before it is also the step before its first command


class Stepper(ExceptionWatch):
    """Follows one attempt statement by statement, and brings about the fault at its step."""

    def __init__(self, recorder: Recorder, task_module: str) -> None:
        super().__init__(recorder, task_module)
        self._plan: Any = json.loads(recorder.stamp[PLAN])
        self._target = self._plan["fault"] and Place(*self._plan["place"])
        self._positions: dict[FrameType, _Position] = {}  # the innermost last
        self._previous: Place | None = None
        self._visits: Counter[Place] = Counter()
        self._steps: list[tuple[Place, Place | None, str]] = []
        self._sources: dict[str, dict[int, str]] = {}

    def enter(self, frame: FrameType) -> Any:
        tracer = super().enter(frame)
        code = frame.f_code
        # An import happens once, and a comprehension has a frame only before Python 3.12.
        is_own = tracer and self._is_own(frame) and not code.co_name.startswith("<")
        if is_own and source.statements(code.co_filename):  # generated code has no source
            frame.f_trace_lines = True
            file = _file_of(frame)
            self._positions[frame] = _Position(Place(file, 0))
            lines = self._sources.setdefault(file, {})
            if code.co_firstlineno not in lines:
                lines |= enumerate(map(str.rstrip, source.lines_of(code)), code.co_firstlineno)
        elif what := _COMMANDS.get((_module_of(frame), code.co_name)):
            callers = (caller for caller, _ in traceback.walk_stack(frame))
            between = itertools.takewhile(lambda caller: caller not in self._positions, callers)
            if not any(_module_of(caller).startswith(_NOT_FOR_THE_TASK) for caller in between):
                self.command(what)
        return tracer

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        super()._trace(frame, event, argument)
        if at := self._positions.get(frame):
            place = at.place
            if event == "line":
                statement = source.statements(frame.f_code.co_filename).get(frame.f_lineno)
                if statement and statement.line != place.line:
                    leaving = statement.line < place.line <= statement.with_ends
                    at.place = Place(place.file, statement.line, 0, leaving)
                    # On the way out it may commit, and only then send what waited for that.
                    at.is_one_call = statement.calls <= 1 and not leaving
                    self._step(at.place)
            elif event == "return":
                del self._positions[frame]
                if place.line and not self._positions:
                    self._step(place._replace(command=AFTER))
        return self._trace

    def command(self, what: str) -> None:
        if at := next(reversed(self._positions.values()), None):
            at.place = at.place._replace(command=at.place.command + 1)
            if at.place.command > 1 or not at.is_one_call:
                with uninterrupted():
                    self._step(at.place, what)

    def _step(self, place: Place, what: str = "") -> None:
        previous, self._previous = self._previous, place
        self._visits[place] += 1
        if not self._target:
            if self._visits[place] <= limits.CRASH_VISITS:
                self._steps.append((place, previous, what))
        elif place == self._target and self._visits[place] <= self._plan["visit"]:
            # Counted over every process, so that the fault comes once.
            visit = current_namespace().redis.incr(self._key("visits"))
            if visit == self._plan["visit"]:
                self._disturb(Step(place, previous, visit, what))

    def _disturb(self, step: Step) -> None:
        namespace, recorder = current_namespace(), self._recorder
        if self._plan["fault"] == "kill":
            recorder.record(ev.Disturbed("kills", f"kills the process {step}"))
            kill_this_process(namespace)
        recorder.record(ev.Disturbed("pauses", f"pauses it {step}"))
        namespace.send_control(
            "copy", delivery=recorder.strand, as_rival=self._plan["fault"] == "rival"
        )
        while not (why := namespace.redis.blpop(self._key("go on"), 1)):
            pass
        recorder.note(ev.Resumed(ev.CRASH_TEST))
        recorder.record(ev.Disturbed("resumes", why[1]))

    def store_steps(self) -> None:
        if not self._target:
            learnt = json.dumps([self._steps, self._visits.total(), self._sources])
            current_namespace().write("RPUSH", self._key("steps"), learnt)

    def _key(self, name: str) -> str:
        return current_namespace().key("crash", self._plan["run"], name)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _file_of(frame: FrameType) -> str:
    """Return a frame's path from its top package, so that two files called tasks.py stay apart."""
    path = Path(frame.f_code.co_filename)
    depth = _module_of(frame).count(".") + (path.name == "__init__.py")
    return "" if path.name.startswith("<cell") else "/".join(path.parts[-1 - depth :])


def begin_attempt(task: Any, **_: Any) -> None:
    recorder = recorder_or_none()
    if recorder and recorder.watch and PLAN in recorder.stamp and not task.request.is_eager:
        recorder.watch = Stepper(recorder, task.__module__ or "")


def end_attempt(task: Any, **_: Any) -> None:
    if (stepper := _stepper()) and not task.request.is_eager:
        stepper.store_steps()


def before_command(what: str) -> None:
    """Count a request to another system as a step of its own, even in the middle of a line."""
    if stepper := _stepper():
        stepper.command(what)


def _stepper() -> Stepper | None:
    recorder = recorder_or_none()
    return recorder.watch if recorder and isinstance(recorder.watch, Stepper) else None
