"""Build a situation from steps: functions that take the caller, send tasks and check them."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec

from retrylab.grading.caller import Caller, adding_to_reasons
from retrylab.grading.exercise import Promise, Situation

P = ParamSpec("P")
Step = Callable[[Caller], None]


def step(function: Callable[Concatenate[Caller, P], None]) -> Callable[P, Step]:
    """Decorate a function so that calling it with all but its first argument gives a step."""

    def with_arguments(*args: P.args, **kwargs: P.kwargs) -> Step:
        return lambda caller: function(caller, *args, **kwargs)

    return with_arguments


def about(subject: str, inner: Step) -> Step:
    """Return a step whose reasons begin "for <subject>, "."""
    return adding_to_reasons(f"for {subject}, ")(inner)


def situation(
    name: str, *steps: Step, promises: Sequence[Promise] = (), **options: Any
) -> Situation:
    """Return a situation that takes these steps in turn, and stops at the first broken promise.

    `options` are those of `Situation`. Its default limit on attempts is given to each step.
    """

    def take_steps(caller: Caller) -> None:
        for each in steps:
            caller.take(each)

    options.setdefault("most_attempts", Situation.most_attempts * len(steps))
    return Situation(name, take_steps, promises, **options)
