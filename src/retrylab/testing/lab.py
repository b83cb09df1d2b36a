"""The caller's end of the record: take events out of Redis, and wait for them."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import redis

from retrylab import limits
from retrylab.cells.worker_group import WorkerGroup
from retrylab.errors import LabError
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import Recorder
from retrylab.servers.connection import REDIS_IS_FULL, explaining_lost_redis
from retrylab.servers.namespace import is_full
from retrylab.servers.sink import StreamSink
from retrylab.testing.missing import nothing_is_on_its_way
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates
from retrylab.trace.trace import Trace

# Long enough for the lab to stop an attempt that never ends, and say so.
SETTLE_SECONDS = limits.ATTEMPT_SECONDS + 10
SUSPICIOUS_SECONDS = 1  # of silence from idle workers, before the broker is asked
TRIM_EVERY = 200  # entries of the stream

readable: list["Lab"] = []  # those in which `timeline` looks, the latest last


class Attendant(Protocol):
    """A crash test's trial, which has work to do while the caller waits."""

    plan: str

    def attend(self) -> None: ...


class _CallersSink(StreamSink):
    def write(self, scope: str, events: Sequence[ev.Event]) -> None:
        with explaining_lost_redis():
            self.write_or_raise(scope, events)


class Lab(Recorder):
    """A recorder for the caller, which can also read what every strand of its scope recorded."""

    def __init__(self, group: WorkerGroup, scope: str = "") -> None:
        super().__init__(_CallersSink(group.namespace), scope)
        self.group = group
        self.states = MessageStates()
        self.backend: Any = None  # in place of the current app's, for a task with no handle
        self.longest_get: float | None = None  # where nobody could interrupt one with no timeout
        self.trial: Attendant | None = None
        self._story_begins = self._attempts_before = 0
        self._stream = group.namespace.key("scope", scope, "trace")
        self._events: list[ev.Event] = []
        self._last_id = "0"
        self._asked_to_skip_at = ""
        self._untrimmed = 0
        self._reading = threading.RLock()

    def catch_up(self) -> None:
        """What was read once outlives Redis."""
        with contextlib.suppress(LabError):
            self._take(block_ms=None)

    def read(self, task_ids: Collection[str] | None = None) -> Trace:
        """The trace so far, of these tasks or of all."""
        self.catch_up()
        before = [self.states.started] if self._story_begins else []
        whole = Trace([*before, *self._events[self._story_begins :]])
        return whole if task_ids is None else whole.about(task_ids)

    @contextlib.contextmanager
    def new_story(self, trial: Attendant) -> Iterator[None]:
        """Within the block, it is as if nothing had been sent before."""
        self.catch_up()
        self.trial = trial
        self._story_begins, self._attempts_before = len(self._events), self.states.attempts
        try:
            yield
        finally:
            self.trial, self._story_begins, self._attempts_before = None, 0, 0

    def since_worker_started(self) -> set[str]:
        """The ids of the tasks that were sent to the current worker."""
        self.catch_up()
        latest = itertools.takewhile(
            lambda event: not isinstance(event, ev.WorkerStarted),
            self._events[self._story_begins :][::-1],
        )
        return {event.task_id for event in latest if isinstance(event, ev.Published)}

    def awaited(self, delay: float = limits.LONGEST_AWAITED_DELAY) -> float:
        """The longest delay to wait for. None is too long to be skipped."""
        return math.inf if self.group.namespace.skips_delays else delay

    def wait(
        self,
        until: Callable[[MessageStates], bool],
        seconds: float = SETTLE_SECONDS,
        skip: bool = True,
        sync: bool = True,
    ) -> str | None:
        """Wait for a condition. If it never comes, return why. Only here is time skipped.

        With `sync`, what the caller does next is told after all that has been recorded by then.
        """

        def done() -> bool:
            with self._reading:
                if self.trial:
                    self.trial.attend()
                return until(self.states)

        quiet_since = RealTime.monotonic()
        deadline = quiet_since + seconds
        self.catch_up()
        while not done():
            # With much still to run, reading in batches leaves the processor to the worker.
            RealTime.sleep(min(0.05, self.states.open_messages / 2000, seconds))
            try:
                if skip and seconds and self.group.namespace.skips_delays:
                    self._ask_to_skip()
                quiet = not self._take(block_ms=int(min(0.2, seconds) * 1000) or None)
                if quiet and (problem := self.group.problem()):
                    raise LabError(problem)
                if not quiet:
                    quiet_since = RealTime.monotonic()
                elif RealTime.monotonic() - quiet_since > SUSPICIOUS_SECONDS:
                    self._look_for_missing_messages()
                    quiet_since = RealTime.monotonic()
            except LabError as error:
                return str(error)
            if RealTime.monotonic() > deadline and not done():
                late = f"This had not settled after {seconds:g} s. Here is the story so far."
                return late if seconds else None
        if sync:
            self._events.append(ev.Synced())
        # A worker's death ends a wait, since nothing more can happen.
        return self.group.problem() if self.has_no_worker else None

    @property
    def has_no_worker(self) -> bool:
        return self.states.workers.is_known and not self.states.workers.alive

    def settle(
        self,
        task_ids: Collection[str] | None = None,
        seconds: float = SETTLE_SECONDS,
        awaited_delay: float = limits.LONGEST_AWAITED_DELAY,
        most_attempts: float = float("inf"),
    ) -> Trace:
        """Wait until nothing more will happen soon, and return the story."""
        problem = self.wait(
            lambda states: (
                states.attempts - self._attempts_before > most_attempts
                or states.settled(task_ids, self.awaited(awaited_delay))
            ),
            seconds,
        )
        story = self.read(task_ids)
        if problem and self.has_no_worker and not story.unfinished:  # it ended before they did
            problem = None
        with contextlib.suppress(redis.RedisError):  # the story is whole, even if Redis has gone
            if not problem and is_full(self.group.namespace.redis):
                problem = REDIS_IS_FULL
        return replace(story, problem=problem, awaited_delay=awaited_delay)

    def _look_for_missing_messages(self) -> None:
        with self._reading, explaining_lost_redis():
            # A scope shares its worker with stories that its states knows nothing of.
            if self.scope or not (expected := self.states.expected):
                return
            brokers, workers = {sent.broker for sent in expected}, len(self.states.workers.reading)
            if nothing_is_on_its_way(self.group.namespace, brokers, workers) and not self._take(
                None
            ):
                for sent in expected:
                    self.record(ev.Missed(sent.message))
                self._take(None)

    def _ask_to_skip(self) -> None:
        with self._reading, explaining_lost_redis():
            if self._asked_to_skip_at != self._last_id and self.states.waits_only_for_time:
                self._asked_to_skip_at = self._last_id
                self.group.namespace.order(
                    "skip",
                    stream=self._stream,
                    seen=self._last_id,
                    revoked=list(self.states.revoked),
                    workers=len(self.states.workers.reading),
                )

    def _take(self, block_ms: int | None) -> bool:
        client = self.group.namespace.redis
        with self._reading, explaining_lost_redis():
            streams = client.xread({self._stream: self._last_id}, block=block_ms)
            for entry, fields in streams[0][1] if streams else ():
                clock = int(entry.partition("-")[0]) / 1000
                events = [ev.from_json(line, clock) for line in fields["events"].split("\n")]
                self._last_id = entry
                self._events += events
                self._untrimmed += 1
                for event in events:
                    self.states.add(event)
            if self._untrimmed > TRIM_EVERY:
                client.xtrim(self._stream, minid=self._last_id, approximate=False)
                self._untrimmed = 0
            return bool(streams)
