"""A Retry that is stopped before it reaches the worker."""

import ast
from collections.abc import Iterator

from ..model import Model
from ..model.flow import Fate
from .rule import Fault, Rule, call_path, describe

_OUTCOMES = {
    Fate.SWALLOWED: "swallows the Retry. The retry is already queued and still runs, but this "
    "attempt carries on and is recorded as SUCCESS, so the caller gets the wrong result",
    Fate.REPLACED: "raises another exception in place of the Retry. The retry is already queued "
    "and still runs, but the caller is told that the task failed",
}


def check(model: Model) -> Iterator[Fault]:
    for fate, outcome in _OUTCOMES.items():
        for catch, trail in model.stopped_retries(fate):
            message = f"{describe(catch.node)} {outcome}."
            yield Fault(catch.node, message, _repair(catch.node), call_path(trail, "raises Retry"))


def _repair(catch: ast.AST) -> str:
    if isinstance(catch, ast.ExceptHandler):
        return "Catch only the errors you expect, or put `except TaskPredicate: raise` first."
    if isinstance(catch, ast.stmt):
        return "Move this statement out of `finally`."
    return "Suppress only the errors you expect, or retry outside the `with` block."


RULE = Rule("swallowed-retry", "The swallowed retry", "05-swallowed-retry.ipynb", check)
