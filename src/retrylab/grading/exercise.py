"""An exercise. Its starter, hints and shown solution are in its notebook."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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

    def experiment(self, code: str) -> Experiment:
        return Experiment(code, self.caller, self.options, most_attempts=self.most_attempts)


@dataclass(frozen=True)
class Exercise:
    situations: Sequence[Situation]
