"""The caller's object: it records what the caller does, waits for tasks, and draws them."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import redis
from celery import current_app
from celery.result import EagerResult

from retrylab import limits
from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import Recorder, current_recorder, recorder_or_none, recording
from retrylab.servers.failures import explaining_lost_redis
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import StreamSink
from retrylab.testing.handles import handles_in
from retrylab.testing.missing import nothing_is_on_its_way
from retrylab.testing.reader import TraceReader
from retrylab.testing.results import with_backend
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates
from retrylab.trace.trace import Trace
from retrylab.worker import wall_clock

# Long enough for the lab to stop an attempt that never ends, and say so.
SETTLE_SECONDS = limits.ATTEMPT_SECONDS + 10
FEW_ATTEMPTS = 10  # past this many in one wait, waking for each event would slow the worker
SUSPICIOUS_SECONDS = 1  # of silence from idle workers, before the broker is asked


class Workers(Protocol):
    """A lab's workers: a thread, processes forked from the caller, or those of a runner."""

    def problem(self) -> str | None:
        """Return why none is running, with the remedy, unless the caller has stopped them."""

    def restart(self) -> None:
        """End whatever is running or waiting, and start the first worker again."""

    def kill_and_replace(self) -> None:
        """Send SIGKILL to the only worker's processes, and start another on the same messages."""


class Observer(Protocol):
    """A run of a crash test, which has work to do while the caller waits."""

    plan: str

    def on_wait(self) -> None: ...


class _CallersSink(StreamSink):
    def __init__(self, lab: "Lab") -> None:
        super().__init__(lab.namespace)
        self.lab = lab

    def write(self, scope: str, events: Sequence[ev.Event]) -> None:
        with explaining_lost_redis():
            self.write_or_raise(scope, events)


class Lab(ABC):
    """One caller's namespace, workers and trace."""

    workers: Workers
    how_to_get_processes: str  # with {} for their number

    def __init__(self, namespace: Namespace, scope: str = "") -> None:
        self.namespace = namespace
        self.recorder = Recorder(_CallersSink(self), scope)
        self.reader = TraceReader(namespace, scope)
        self.states = self.reader.states
        self.app: Any = current_app  # whose backend has the result of a task with no handle
        self.longest_get: float | None = None  # where nobody could interrupt one with no timeout
        self.crash_run: Observer | None = None
        self.outage_thread: object = None  # the one that began the latest outage, and ends it
        self.reported_messages = 0  # up to the end of a crash test, whose report has their runs
        self.has_waited = True  # since whoever cares last cleared this
        self._asked_to_skip_at = ""

    @abstractmethod
    def before_sending(self, app: Any, task: str) -> None:
        """Get the worker ready for a task that the caller sends, or refuse it by raising."""

    @abstractmethod
    def all_tasks(self) -> set[str]:
        """Return the ids that `timeline()` shows when it is given none."""

    @abstractmethod
    def unknown_task(self, results: Any, task_id: str, eager: bool, wait: float | None) -> Timeline:
        """Answer a call of `timeline` for a task that was not sent here."""

    def before_endless_get(self, result: Any) -> None:  # noqa: B027 (a test's worker is there)
        """Refuse, by raising, a `get()` with no timeout that nothing could end."""

    def timeline(self, *results: Any, wait: float | None = None) -> Timeline:
        """Wait for these tasks, or for all, and draw them. See `retrylab.timeline`."""
        if wait is not None and not wait >= 0:
            raise LabError(f"`wait` is a number of seconds, from 0 up, not {wait!r}.")
        handles = handles_in(results)
        if results and not handles:
            raise LabError("timeline needs a result: pass it what `delay()` returned.")
        if handles and not self.knows(handles):
            task_id, handle = next(iter(handles.items()))
            return self.unknown_task(results, task_id, isinstance(handle, EagerResult), wait)
        seconds = SETTLE_SECONDS if wait is None else wait
        awaited_delay = max(limits.LONGEST_AWAITED_DELAY, wait or 0)
        return self.draw(
            self.settle(set(handles) or self.all_tasks(), seconds, awaited_delay), handles
        )

    def knows(self, task_ids: Collection[str]) -> bool:
        """Say whether any of these tasks was sent here."""
        self.reader.catch_up()
        return any(map(self.states.knows, task_ids))

    def draw(self, trace: Trace, handles: Mapping[str, Any] | None = None) -> Timeline:
        """Return the timeline of a trace, with what the result backend says now."""
        backend = next(filter(None, (handles or {}).values()), self).backend
        with recording(self.recorder):  # which masks hidden arguments, after a block too
            return Timeline(with_backend(trace, backend, handles))

    @property
    def backend(self) -> Any:
        return self.app.backend

    def awaited(self, delay: float = limits.LONGEST_AWAITED_DELAY) -> float:
        """Return the longest delay to wait for. No delay is too long to be skipped."""
        return math.inf if self.namespace.settings.skips_delays else delay

    def wait(
        self,
        until: Callable[[MessageStates], bool],
        seconds: float = SETTLE_SECONDS,
        skip: bool = True,
        sync: bool = True,
    ) -> str | None:
        """Wait for a condition. If it never comes, return why. Only here is time skipped.

        With `sync`, what the caller does next is drawn after all that has been recorded by then.
        """

        def done() -> bool:
            with self.reader.lock:
                if self.crash_run:
                    self.crash_run.on_wait()
                return until(self.states)

        self.has_waited = True
        quiet_since = RealTime.monotonic()
        deadline = quiet_since + seconds
        attempts_before, prefetch_may_be_full = self.states.attempts, False
        self.reader.catch_up()
        while not done():
            # With much still to run, reading in batches leaves the processor to the worker.
            if not prefetch_may_be_full:
                RealTime.sleep(min(0.05, self.states.backlog / 2000, seconds))
            try:
                if skip and seconds and self.namespace.settings.skips_delays:
                    self._ask_to_skip(prefetch_may_be_full)
                is_long = self.states.attempts - attempts_before > FEW_ATTEMPTS
                quiet = not self.reader.poll(int(min(0.2, seconds) * 1000) or None, is_long)
                prefetch_may_be_full |= quiet and self.states.waits_for_time
                if quiet and (problem := self.workers.problem()):
                    raise LabError(problem)
                if not quiet:
                    quiet_since = RealTime.monotonic()
                elif RealTime.monotonic() - quiet_since > SUSPICIOUS_SECONDS:
                    self.look_for_missing_messages()
                    quiet_since = RealTime.monotonic()
            except LabError as error:
                return str(error)
            if RealTime.monotonic() > deadline and not done():
                self.read_the_clock()
                late = f"This had not settled after {seconds:g} s. Here is the story so far."
                return late if seconds else None
        self.read_the_clock()
        if sync:
            self.reader.mark_synced()
        # A worker's death ends a wait, since nothing more can happen.
        return self.workers.problem() if self.has_no_worker else None

    @property
    def has_no_worker(self) -> bool:
        return self.states.workers.is_known and not self.states.workers.alive

    def settle(
        self,
        task_ids: Collection[str] | None = None,
        seconds: float = SETTLE_SECONDS,
        awaited_delay: float = limits.LONGEST_AWAITED_DELAY,
        most_attempts: float = math.inf,
    ) -> Trace:
        """Wait until nothing more will happen soon, and return the trace."""
        problem = self.wait(
            lambda states: (
                self.reader.attempts > most_attempts
                or states.settled(task_ids, self.awaited(awaited_delay))
            ),
            seconds,
        )
        trace = self.reader.read(task_ids)
        if problem and self.has_no_worker and not trace.unfinished:  # it ended before they did
            problem = None
        with contextlib.suppress(redis.RedisError):  # the trace is whole, even if Redis has gone
            problem = problem or self.namespace.databases.problem()
        return replace(trace, problem=problem, awaited_delay=awaited_delay)

    def look_for_missing_messages(self) -> None:
        """Record the messages that an idle worker should have had, and that no broker has."""
        with self.reader.lock, explaining_lost_redis():
            # A scope shares its worker with others, whose messages it knows nothing of.
            if self.recorder.scope or not (expected := self.states.expected):
                return
            brokers, workers = {sent.broker for sent in expected}, len(self.states.workers.reading)
            if nothing_is_on_its_way(self.namespace, brokers, workers) and not self.reader.poll():
                for sent in expected:
                    self.recorder.record(ev.Missed(sent.message))
                self.reader.poll()

    def read_the_clock(self) -> None:
        """Move the caller's clock on by what the workers have skipped."""
        if self._asked_to_skip_at:
            with contextlib.suppress(redis.RedisError):
                wall_clock.catch_up(self.namespace)

    def _ask_to_skip(self, prefetch_may_be_full: bool) -> None:
        """Ask the workers to skip, if only the passing of time can give them something to run."""
        states = self.states
        with self.reader.lock, explaining_lost_redis():
            if self._asked_to_skip_at == self.reader.last_id or not states.waits_for_time:
                return
            if states.is_idle or prefetch_may_be_full:
                self._asked_to_skip_at = self.reader.last_id
                self.namespace.send_control(
                    "skip",
                    stream=self.reader.stream,
                    seen=self.reader.last_id,  # a later event makes the request void
                    revoked=list(states.revoked),
                    workers=len(states.workers.reading),
                    if_full=list(states.offered_to),  # these may skip only with a full prefetch
                    polls=states.vain_polls,  # not worth stopping for
                )


def lab_or_none() -> Lab | None:
    """Return the lab whose caller is running. A task or a worker has none."""
    recorder = recorder_or_none()
    return getattr(recorder.sink, "lab", None) if recorder and not recorder.strand else None


def current_lab(what: str = "use the lab") -> Lab:
    if lab := lab_or_none():
        return lab
    current_recorder()  # outside the lab, this says how to start it
    raise LabError(f"Only the caller can {what}: use a plain cell.")
