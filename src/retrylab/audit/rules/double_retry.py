"""A handler that catches a Retry and retries again."""

from collections.abc import Iterator

from ..model import Model
from ..model.flow import Outcome
from .rule import Fault, Rule, describe, path_of_retry


def check(model: Model) -> Iterator[Fault]:
    for catch, stack in model.stopped_retries(Outcome.RETRIED):
        second_retry = catch.outcomes[Outcome.RETRIED]
        yield Fault(
            catch.node,
            f"{describe(catch.node)} catches the Retry and retries again. An attempt that gets "
            "here queues two more under the same id, so the runs can double with every retry.",
            "Put `except TaskPredicate: raise` first, or retry in one place only.",
            [*path_of_retry(stack), (second_retry, "the handler retries again")],
        )


RULE = Rule("double-retry", "The retry budget", "13-retry-budget.ipynb", check)
