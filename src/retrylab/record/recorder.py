"""Write events to a sink, and track which recorder is current in each thread."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from threading import current_thread
from types import CodeType, FrameType
from typing import Any, Protocol

from retrylab import limits
from retrylab.errors import LabError
from retrylab.record.masking import Masker
from retrylab.record.patching import passive_context
from retrylab.record.real_time import RealTime
from retrylab.record.uninterrupted import uninterrupted
from retrylab.trace import events as ev

HEADER = "retrylab"  # the message header that names a message's scope, id and delivery

Stamp = dict[str, str]  # the value of that header


class Sink(Protocol):
    """Where a recorder's events go."""

    def write(self, scope: str, events: Sequence[ev.Event]) -> None:
        """Store these events. Their times are `time.monotonic()`. In a worker, never raise."""


class Watch(Protocol):
    """Follows the exceptions of one attempt. `ExceptionWatch` implements it."""

    tracked: list[BaseException]

    def serial(self, error: BaseException) -> int | None: ...

    def following(self) -> AbstractContextManager[None]: ...

    def enter(self, frame: FrameType) -> Any: ...

    def record_untraced(self, escaping: BaseException | None) -> None: ...


class HiddenValues(Masker):
    """The hidden arguments that this process knows of.

    Other processes learn them through the sink, if it has two more methods: `share_hidden(values)`
    appends a batch to a list, and `hidden_since(count)` returns the batches after the first
    `count`. Neither may raise.
    """

    batches_read = 0


class Recorder:
    """Records the events of one strand: the caller, a worker, or one delivery of a message.

    The scope separates runs that share a worker and a sink.
    """

    def __init__(self, sink: Sink, scope: str = "", strand: str = ev.CALLER) -> None:
        self.sink = sink
        self.scope = scope
        self.strand = strand
        self.stamp: Stamp = {}  # of the message that is being delivered
        self.watch: Watch | None = None
        self.code: CodeType | None = None  # of the task that is running
        self.is_over = False
        self.is_buffering = False  # so a receipt and its log line wait for the next event
        self.unfinished_line = ""  # printed, with no newline yet
        self.said_once: set[str] = set()  # the beginnings of log lines that are not repeated
        self.hidden = HiddenValues()
        self._noted: list[ev.Event] = []
        self._counts: Counter[str] = Counter()
        self._changes: dict[Hashable, ev.DatabaseChange] = {}
        self._last_seen: dict[Hashable, object] = {}

    def for_delivery(self, stamp: Stamp) -> "Recorder":
        """Return a recorder for one delivery of the message with this stamp."""
        recorder = Recorder(self.sink, stamp["scope"], stamp["delivery"])
        recorder.stamp, recorder.hidden = stamp, self.hidden
        return recorder

    def hide(self, values: Iterable[str]) -> None:
        """Mask these values in all text from now on, in every process that shares the sink."""
        new = [value for value in values if value not in self.hidden]
        if new and (share := getattr(self.sink, "share_hidden", None)):
            with _using_sink():
                share(new)
        self.hidden.add(new)

    def fetch_hidden(self) -> None:
        """Learn what other processes have hidden. Call it before describing data from them."""
        if hidden_since := getattr(self.sink, "hidden_since", None):
            with _using_sink():
                batches = hidden_since(count := self.hidden.batches_read)
                self.hidden.add(value for batch in batches for value in batch)
                self.hidden.batches_read = count + len(batches)

    def note(self, event: ev.Event) -> None:
        """Buffer an event until the next `record`, for callers that must not do I/O."""
        if isinstance(event, ev.Logged) and not self.has_room_for("log lines"):
            return
        if isinstance(event, ev.Action) and not self.has_room_for("steps"):
            return
        at = event.at or RealTime.monotonic()
        line, within = event.line or self._line(), _within.get()
        self._noted.append(replace(event, strand=self.strand, within=within, at=at, line=line))

    def _line(self) -> int:
        """Return the line that the task's own function has reached, or 0."""
        frame: FrameType | None = sys._getframe() if self.code else None
        while frame and frame.f_code is not self.code:
            frame = frame.f_back
        return (frame.f_lineno or 0) if frame else 0

    def record(self, event: ev.Event) -> None:
        self.note(event)
        if not (self.is_buffering and isinstance(event, ev.Received | ev.Logged)):
            self.flush()

    def record_if_changed(self, subject: Hashable, event: ev.Event) -> None:
        """Record an event unless it repeats the last about `subject`, as polling would."""
        if self._last_seen.get(subject) != vars(event):
            self._last_seen[subject] = vars(event)
            self.record(event)

    def record_once(self, change: ev.DatabaseChange) -> None:
        """Record a change to the database the first time, and count it from then on."""
        first = self._changes.get(change.key)
        self._changes[change.key] = replace(first, times=first.times + 1) if first else change
        if not first:
            self.record(change)

    def flush(self) -> None:
        if self._noted:
            with _using_sink():
                noted, self._noted = self._noted, []
                self.sink.write(self.scope, noted)

    def has_room_for(self, what: str) -> bool:
        """Count one more step or log line, and return whether it is within the attempt's limit."""
        if not self.stamp:
            return True
        self._counts[what] += 1
        if self._counts[what] == _LIMITS[what] + 1:  # now, in case the attempt never ends
            self.note(ev.Cut(what, _LIMITS[what]))
        return self._counts[what] <= _LIMITS[what]

    def note_overflow(self) -> None:
        """Buffer how many steps and log lines were over their limits, and each repeat's count."""
        for change in list(self._changes.values()):
            if change.times > 1:
                self.note(change)
        for what, count in self._counts.items():
            if count > _LIMITS[what]:
                self.note(ev.Cut(what, _LIMITS[what], count - _LIMITS[what]))


_LIMITS = {"log lines": limits.LOG_LINES_PER_ATTEMPT, "steps": limits.STEPS_PER_ATTEMPT}

_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
_within = ContextVar("within", default="")
_writing = ContextVar("writing", default=False)
_default: Recorder | None = None


def set_default_recorder(recorder: Recorder | None) -> Recorder | None:
    """Set the recorder of threads that have none of their own, and return the last one."""
    global _default
    last, _default = _default, recorder
    return last


def recorder_or_none() -> Recorder | None:
    recorder = _current.get() or _default
    # A daemon thread that outlives its attempt is a helper, and serves whichever runs now.
    if recorder and recorder.is_over and _default and _default.stamp and current_thread().daemon:
        return _default
    return recorder


def current_recorder() -> Recorder:
    if recorder := recorder_or_none():
        return recorder
    raise LabError("This needs the lab: run `%load_ext retrylab` first.")


def stamp_in(request: Mapping[str, Any] | None) -> Stamp | None:
    """Return the stamp in a message's headers. Protocol 1 keeps them one level down."""
    if not request:
        return None
    stamp: Stamp | None = request.get(HEADER)
    return stamp or stamp_in(request.get("headers"))


@passive_context
def _using_sink() -> Iterator[None]:
    with uninterrupted():
        token = _writing.set(True)
        try:
            yield
        finally:
            _writing.reset(token)


def is_writing() -> bool:
    """Whether a sink is in use, so that what its client logs must not be recorded."""
    return _writing.get()


def running_within() -> str:
    """Return the name of the hook, receiver or callback that is running, or ""."""
    return _within.get()


def adopt(recorder: Recorder, hook: str) -> None:
    """Make a recorder and a hook current for the whole life of a new context."""
    _current.set(recorder)
    _within.set(hook)


@passive_context
def recording(recorder: Recorder | None, within: str = "") -> Iterator[None]:
    """Make `recorder` current for a block. `within` names the hook that the block runs."""
    tokens = _current.set(recorder), _within.set(within)
    try:
        yield
    finally:
        _current.reset(tokens[0])
        _within.reset(tokens[1])
