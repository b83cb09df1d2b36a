"""A situation that gives a reason to a repair which never stops, or which sleeps in its task."""

from collections.abc import Sequence
from dataclasses import dataclass

from retrylab.grading.exercise import Promise, Situation
from retrylab.trace import events as ev
from retrylab.trace.experiment import Run

ATTEMPT_SECONDS = 5  # the site answers at once, so no attempt needs them


@dataclass(frozen=True, kw_only=True)
class Bounded(Situation):
    # These can be judged on a story that was cut short, and say why it would not end.
    causes: Sequence[Promise] = ()
    options: str = f"--time-limit {ATTEMPT_SECONDS}"

    def broken(self, run: Run) -> str | None:
        reasons = (promise(run) for promise in (_attempts_end, *self.causes))
        return next(filter(None, reasons), None) or super().broken(run)


def _attempts_end(run: Run) -> str | None:
    if any(event.kind == "hard limit" for event in run.trace.of(ev.Intervened)):
        return "an attempt had to be stopped: a task that sleeps or waits holds up the worker"
    return None
