"""One call of a crash test's check, as the caller sees it."""

import json
import traceback
import uuid
from collections.abc import Callable
from typing import Any

from billiard.exceptions import WorkerLostError
from celery import current_app

from retrylab.draw.timeline import Timeline
from retrylab.lab.crash.steps import PLAN
from retrylab.lab.journal import Journal
from retrylab.lab.results import with_backend
from retrylab.record.describe import describe, shorten
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import HEADER, recorder_or_none
from retrylab.trace import events as ev
from retrylab.trace.crash import Step
from retrylab.trace.trace import Trace

# A copy that takes this much longer than the whole undisturbed run is taken to wait for a lock.
LOCK_SECONDS = 0.75
# Seconds for a run to end, once the check has. One that has failed may be stuck for good.
_AFTER_A_PASS, _AFTER_A_FAILURE = 10, 2


class Trial:
    def __init__(
        self, journal: Journal, fault: str = "", step: Step | None = None, usual: float = 0
    ) -> None:
        self.journal = journal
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
        journal, began = self.journal, RealTime.monotonic()
        told_of_the_loss = False
        with journal.new_story(self):
            try:
                if check() is False:
                    self.broken = "the check returned False"
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # pytest's own failures are not Exceptions
                self.broken = _how_it_failed(error)
                told_of_the_loss = isinstance(error, WorkerLostError)
            self.seconds, waited = RealTime.monotonic() - began, self.waited
            self.trace = journal.settle(seconds=_AFTER_A_FAILURE if self.broken else _AFTER_A_PASS)
            self.waited = waited
        # A check's own words were written with some other fault in mind.
        if self.broken and (loss := _loss(self.trace)):
            self.broken = loss if told_of_the_loss else f"{loss} (the check said: {self.broken})"
        if self.trace.problem:
            self.broken = " while ".join([*filter(None, [self.broken]), "a task was still running"])

    def attend(self) -> None:
        """Let the paused attempt go on, once its copy has done all that it can."""
        journal, self.waited = self.journal, True
        if not (paused := journal.ledger.interrupted):
            return
        if journal.ledger.is_idle:
            why = "lets it go on"
        elif journal.ledger.running.issubset(paused):  # the copy has yet to start
            self._paused_at = None
            return
        else:
            self._paused_at = self._paused_at or RealTime.monotonic()
            if RealTime.monotonic() - self._paused_at < self._patience:
                return
            why = "lets it go on, since the other seems to be waiting for it"
        journal.record(ev.Synced())
        journal.record(ev.Released(ev.CRASH_TEST, paused))
        journal.station.lease.redis.rpush(self._key("go on"), why)
        journal.catch_up()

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
        return Timeline(with_backend(self.trace, self.journal.backend or current_app.backend))

    def learnt(self) -> list[Any]:
        """What `Stepper.hand_in` wrote, for each attempt."""
        attempts = self.journal.station.lease.redis.lrange(self._key("steps"), 0, -1)
        return [json.loads(attempt) for attempt in attempts]

    def _key(self, name: str) -> str:
        return self.journal.station.lease.key("crash", self._id, name)


def _loss(trace: Trace) -> str | None:
    """Why the attempt that was killed did not run again, if it did not."""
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
    return f"`{message or traceback.extract_tb(error.__traceback__)[-1].line}` failed"


def stamp_message(headers: Any, **_: Any) -> None:
    """The plan goes with each message that the check sends, and with all that those lead to."""
    recorder = recorder_or_none()
    if recorder and HEADER in headers:
        trial = recorder.trial if isinstance(recorder, Journal) else None
        if plan := trial.plan if trial else recorder.stamp.get(PLAN):
            headers[HEADER][PLAN] = plan
