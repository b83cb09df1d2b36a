"""A handler that catches a Retry and retries again."""

from collections.abc import Iterator

from ..model import Model
from ..model.flow import Fate
from .rule import Fault, Rule, call_path, describe


def check(model: Model) -> Iterator[Fault]:
    for catch, trail in model.stopped_retries(Fate.RETRIED):
        second_retry = catch.handling.fates[Fate.RETRIED]
        yield Fault(
            catch.node,
            f"{describe(catch.node)} catches the Retry and retries again. Each attempt queues two "
            "more under the same id: max_retries=3 makes 15 runs, not 4.",
            "Put `except TaskPredicate: raise` first, or retry in one place only.",
            [*call_path(trail, "raises Retry"), (second_retry, "the handler retries again")],
        )


RULE = Rule("double-retry", "The retry budget", "13-retry-budget.ipynb", check)
