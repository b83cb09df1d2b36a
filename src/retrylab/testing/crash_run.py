"""One call of a crash test's check, as the caller sees it."""

import contextlib
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from json import dumps

from billiard.exceptions import WorkerLostError
from celery.exceptions import TimeoutError as GetTimeout

from retrylab.draw.timeline import Timeline
from retrylab.record.describe import describe, shorten, without_secrets
from retrylab.record.real_time import RealTime, new_id
from retrylab.testing.crash_log import Call, EffectLog
from retrylab.testing.lab import Lab
from retrylab.trace import events as ev
from retrylab.trace.crash import Step
from retrylab.trace.trace import Trace

# These times decide only when the first attempt goes on. None of them makes a run count.
FIRST_PATIENCE = 0.1  # with a copy that is in an effect for which none has waited before
LONGEST_PAUSE = 6  # more than twice the undisturbed run
# Seconds for a run to end, once the check has. One that has failed may be stuck for good.
_AFTER_A_PASS, _AFTER_A_FAILURE = 10, 2
_BLOCKED = (
    "the task tried to connect to {0}. A crash test would repeat that many times, so it was"
    " refused: patch the call, or name the server in `keep`"
)


class CrashRun:
    """One call of the check, with one fault at one step, or with none.

    `patience` has the seconds for which to let a copy wait in each call, if one has before.
    """

    def __init__(
        self,
        lab: Lab,
        fault: str = "",
        step: Step | None = None,
        usual: float = 0,
        patience: Mapping[str, float] | None = None,
    ) -> None:
        self.lab = lab
        self._id, self._fault = new_id(), fault
        where = {"call": step and step.call, "visit": step and step.visit, "step": str(step)}
        self.plan = dumps({"run": self._id, "fault": fault, **where})
        self.log = EffectLog(lab.namespace.redis, self._key("effects"))
        self._patience = patience or {}
        self._longest_pause = LONGEST_PAUSE + 2 * usual
        self._paused: list[str] = []
        self.waits: list[Call] = []  # where the others were, if the first went on before they ended
        self.gave_up = False  # it went on while they were neither done nor seen to wait
        self.waited = self.timed_out = False
        self.seconds = 0.0
        self.broken: str | None = None  # how the check failed
        self.cause = ""  # the same, without what differs from one run to the next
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
                self.timed_out = isinstance(error, GetTimeout)
            self.seconds, waited = RealTime.monotonic() - began, self.waited
            self.trace = lab.settle(seconds=_AFTER_A_FAILURE if self.broken else _AFTER_A_PASS)
            self.waited = waited
        self.log.close()
        self.cause = re.sub(r"[\da-f-]*\d[\da-f-]*", "#", self.broken or "")
        # A check's own words were written with some other fault in mind.
        if self.broken and (loss := _loss(self.trace, self._fault)):
            self.broken = loss if told_of_the_loss else f"{loss} (the check said: {self.broken})"
            self.cause = loss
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
        """Do the caller's part of the fault, once an attempt has stopped at its step."""
        lab, self.waited = self.lab, True
        if self._paused or not (paused := lab.states.interrupted):
            return
        self._paused = paused
        if self._fault == "kill-worker":
            lab.recorder.record(ev.Synced())
            lab.workers.kill_and_replace()
        else:
            why = self._wait_for_the_copy()
            lab.recorder.record(ev.Synced())
            lab.recorder.record(ev.Released(ev.CRASH_TEST, paused))
            lab.namespace.redis.rpush(self._key("go on"), why)
        lab.reader.catch_up()

    def _wait_for_the_copy(self) -> str:
        """Return once the copy has done all that it can, with the words for the timeline."""
        states = self.lab.states
        deadline = RealTime.monotonic() + self._longest_pause
        while states.interrupted and not states.is_idle:
            if RealTime.monotonic() > deadline:
                self.gave_up = True
                return "lets it go on, although the other has not ended"
            if not self.lab.reader.poll(block_ms=20):
                self.log.read()
                waits = [self._wait_of(strand) for strand in states.running - {*self._paused}]
                if waits and all(waits):
                    self.waits = list(filter(None, waits))
                    return "lets it go on, since the other seems to be waiting for it"
        return "lets it go on"

    def _wait_of(self, strand: str) -> Call | None:
        for call in self.log.latest_calls(strand):
            if call.waiting_for() > self._patience.get(call.name, FIRST_PATIENCE):
                return call
        return None

    @property
    def waits_ended_with_the_first(self) -> bool:
        ended = self.log.last_heard_of(self._paused)
        return all(call.ended_by(ended) for call in self.waits)

    @property
    def copy_had_started(self) -> bool:
        """Whether the task that was paused started again before the pause was over."""
        tasks = {each.task for each in self.trace.of(ev.Started) if each.strand in self._paused}
        is_paused = False
        for event in self.trace.recorded:
            if isinstance(event, ev.Disturbed):
                is_paused = event.how == "pauses"
            elif is_paused and isinstance(event, ev.Started) and event.task in tasks:
                return True
        return False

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

    def _key(self, name: str) -> str:
        return self.lab.namespace.key("crash", self._id, name)


def _loss(trace: Trace, fault: str) -> str | None:
    """Return why the attempt that was killed did not run again, if it did not."""
    for attempt in trace.attempts:
        if not any(event.how == "kills" for event in attempt.of(ev.Disturbed)):
            continue
        wanted = [] if attempt.of(ev.Started)[0].acks_late else ["`acks_late`"]
        if fault == "kill" and not any(each.how == "requeued" for each in attempt.of(ev.Answered)):
            wanted.append("`reject_on_worker_lost`")
        if wanted and any(each.state == "SUCCESS" for each in attempt.of(ev.Wrote)):
            return "the task had stored its SUCCESS, and did not run again"
        if wanted:
            return f"the task was lost, for want of {' and '.join(wanted)}"
    return None


def _how_it_failed(error: BaseException) -> str:
    if not isinstance(error, AssertionError):
        return f"the check raised {describe(error)}"
    message = shorten(str(error).strip().partition("\n")[0])
    if message and not message.startswith("assert "):  # which pytest writes, given no message
        return message
    line = without_secrets(traceback.extract_tb(error.__traceback__)[-1].line or "")
    return f"`{message or line}` failed"
