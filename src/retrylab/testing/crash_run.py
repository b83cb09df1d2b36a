"""One call of a crash test's check, as the caller sees it."""

import contextlib
import json
import traceback
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from billiard.exceptions import WorkerLostError

from retrylab.draw.timeline import Timeline
from retrylab.record.describe import describe, shorten, without_secrets
from retrylab.record.real_time import RealTime
from retrylab.testing.lab import Lab
from retrylab.trace import events as ev
from retrylab.trace.crash import Step
from retrylab.trace.trace import Trace

# A copy that takes this much longer than the whole undisturbed run is taken to wait for a lock.
LOCK_SECONDS = 0.75
# Seconds for a run to end, once the check has. One that has failed may be stuck for good.
_AFTER_A_PASS, _AFTER_A_FAILURE = 10, 2
_BLOCKED = (
    "the task tried to connect to {0}. A crash test would repeat that many times, so it was"
    " refused: patch the call, or name the server in `keep`"
)


class CrashRun:
    """One call of the check, with one fault at one step, or with none."""

    def __init__(
        self, lab: Lab, fault: str = "", step: Step | None = None, usual: float = 0
    ) -> None:
        self.lab = lab
        self._id = uuid.uuid4().hex
        self.plan = json.dumps(
            {
                "run": self._id,
                "fault": fault,
                "place": step and step.place,
                "visit": step and step.visit,
            }
        )
        self._patience = LOCK_SECONDS + 2 * usual
        self._paused_at: float | None = None
        self.waited = False
        self.seconds = 0.0
        self.broken: str | None = None  # how the check failed
        self.trace = Trace([])

    def run(self, check: Callable[[], object]) -> None:
        lab, began = self.lab, RealTime.monotonic()
        told_of_the_loss = False
        with lab.reader.from_now_on(), self._as_the_labs_run():
            try:
                if check() is False:
                    self.broken = "the check returned False"
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # pytest's own failures are not Exceptions
                self.broken = _how_it_failed(error)
                told_of_the_loss = isinstance(error, WorkerLostError)
            self.seconds, waited = RealTime.monotonic() - began, self.waited
            self.trace = lab.settle(seconds=_AFTER_A_FAILURE if self.broken else _AFTER_A_PASS)
            self.waited = waited
        # A check's own words were written with some other fault in mind.
        if self.broken and (loss := _loss(self.trace)):
            self.broken = loss if told_of_the_loss else f"{loss} (the check said: {self.broken})"
        if blocked := self.trace.of(ev.Blocked):  # whatever the check made of that
            self.broken = _BLOCKED.format(blocked[0].server)
        elif self.trace.problem:
            self.broken = " while ".join([*filter(None, [self.broken]), "a task was still running"])

    @contextlib.contextmanager
    def _as_the_labs_run(self) -> Iterator[None]:
        self.lab.crash_run = self
        try:
            yield
        finally:
            self.lab.crash_run = None

    def on_wait(self) -> None:
        """Let the paused attempt go on, once its copy has done all that it can."""
        lab, self.waited = self.lab, True
        if not (paused := lab.states.interrupted):
            return
        if lab.states.is_idle:
            why = "lets it go on"
        elif lab.states.running.issubset(paused):  # the copy has yet to start
            self._paused_at = None
            return
        else:
            self._paused_at = self._paused_at or RealTime.monotonic()
            if RealTime.monotonic() - self._paused_at < self._patience:
                return
            why = "lets it go on, since the other seems to be waiting for it"
        lab.recorder.record(ev.Synced())
        lab.recorder.record(ev.Released(ev.CRASH_TEST, paused))
        lab.namespace.redis.rpush(self._key("go on"), why)
        lab.reader.catch_up()

    @property
    def was_disturbed(self) -> bool:
        return any(isinstance(event, ev.Disturbed) for event in self.trace.recorded)

    @property
    def met_a_limit(self) -> bool:
        return any(e.kind in ("soft limit", "hard limit") for e in self.trace.of(ev.Intervened))

    @property
    def paused_past_a_limit(self) -> bool:
        return self.met_a_limit and any(e.how == "pauses" for e in self.trace.of(ev.Disturbed))

    def timeline(self) -> Timeline:
        return self.lab.draw(self.trace)

    def learnt(self) -> list[Any]:
        """Return the steps, their count and the source that each attempt has stored."""
        attempts = self.lab.namespace.redis.lrange(self._key("steps"), 0, -1)
        return [json.loads(attempt) for attempt in attempts]

    def _key(self, name: str) -> str:
        return self.lab.namespace.key("crash", self._id, name)


def _loss(trace: Trace) -> str | None:
    """Return why the attempt that was killed did not run again, if it did not."""
    for attempt in trace.attempts:
        killed = any(event.how == "kills" for event in attempt.of(ev.Disturbed))
        if killed and not any(answer.how == "requeued" for answer in attempt.of(ev.Answered)):
            late = "" if attempt.of(ev.Started)[0].acks_late else "`acks_late` and "
            return f"the task was lost, for want of {late}`reject_on_worker_lost`"
    return None


def _how_it_failed(error: BaseException) -> str:
    if not isinstance(error, AssertionError):
        return f"the check raised {describe(error)}"
    message = shorten(str(error).strip().partition("\n")[0])
    if message and not message.startswith("assert "):  # which pytest writes, given no message
        return message
    line = without_secrets(traceback.extract_tb(error.__traceback__)[-1].line or "")
    return f"`{message or line}` failed"
