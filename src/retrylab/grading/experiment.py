"""An experiment, and the record of one run of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from retrylab.grading.fields import expect_texts
from retrylab.limits import ATTEMPTS_PER_CALL, LONGEST_AWAITED_DELAY
from retrylab.trace.trace import Trace


@dataclass(frozen=True)
class Experiment:
    """A cell for a worker, and a caller that sends it tasks."""

    code: str  # the body of a %%worker cell
    caller: str  # sees that cell's names, all of retrylab.crawler, `workers`, `outage` and settle()
    options: str = ""  # for `celery worker`
    settles: bool = True  # False: take the trace as soon as the caller ends, as for a deadlock
    seconds: float = 20  # how long to wait for it to settle
    most_attempts: int = ATTEMPTS_PER_CALL  # stop waiting once there are more
    awaited_delay: float = LONGEST_AWAITED_DELAY  # a longer one is shown as scheduled
    about: str = ""  # the caller's name for a result: only that task's story is kept
    # With these it is crash tested, and the run that is kept is the first that `broken` objects to.
    faults: tuple[str, ...] = ()
    broken: "Callable[[Run], str | None]" = lambda run: None
    # Runs in place of `caller`, takes the names that it would see, and returns any broken promise.
    function: Callable[[Mapping[str, Any]], str | None] | None = None

    def __post_init__(self) -> None:
        expect_texts(self, "code", "caller", "options")


@dataclass(frozen=True)
class Run:
    """What happened in an experiment."""

    experiment: Experiment
    trace: Trace
    printed: str  # by the caller
    error: str | None  # the exception that ended the caller
    timed_out: bool = False  # that exception was a get() giving up
    names: Mapping[str, Any] = field(default_factory=dict)  # the caller's plain data
    disturbance: str = ""  # what a crash test did to it, and where
    broken_promise: str | None = None  # from the experiment's function, or a caller's `assert`
