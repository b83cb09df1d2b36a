"""An exercise. Its starter, hints and shown solution are in its notebook."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from retrylab.lab.worker.options import SKIP_DELAYS
from retrylab.trace.experiment import Experiment, Run

# Returns None if it was kept, or else how it was broken.
Promise = Callable[[Run], str | None]


@dataclass(frozen=True)
class Situation:
    name: str
    caller: str  # scripts the site and sends the tasks; see Experiment
    promises: Sequence[Promise]  # the first one broken is reported
    options: str = ""
    most_attempts: int = 8  # any more is a retry storm
    faults: tuple[str, ...] = ()  # the promises must hold with each of these, at every step
    expects_a_task: bool = True

    def experiment(self, code: str) -> Experiment:
        processes = "--concurrency 2" if self.faults else ""
        return Experiment(
            code,
            self.caller,
            f"{SKIP_DELAYS} {processes} {self.options}",
            most_attempts=self.most_attempts,
            faults=self.faults,
            broken=self.broken,
        )

    def broken(self, run: Run) -> str | None:
        """The first thing that is wrong with this run."""
        if len(run.trace.attempts) > self.most_attempts:
            return f"it was still going after {self.most_attempts} attempts"
        if run.trace.problem:
            return run.trace.problem
        if run.error:
            return f"calling your task raised {run.error}"
        if self.expects_a_task and not run.trace.tasks:
            return "no task was sent to the queue"
        return next(filter(None, (promise(run) for promise in self.promises)), None)


@dataclass(frozen=True)
class Exercise:
    situations: Sequence[Situation]
