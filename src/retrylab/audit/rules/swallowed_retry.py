"""A Retry that is stopped before it reaches the worker."""

import ast
from collections.abc import Iterator

from ..model import Model
from ..model.flow import Catch, Outcome
from ..source import syntax
from .rule import Fault, Rule, describe, path_of_retry

_QUEUED = "The retry is already queued and still runs, but"


def check(model: Model) -> Iterator[Fault]:
    for outcome in (Outcome.SWALLOWED, Outcome.REPLACED):
        for catch, stack in model.stopped_retries(outcome):
            message = f"{describe(catch.node)} {_consequence(model, catch, outcome)}."
            yield Fault(catch.node, message, _repair(catch.node, outcome), path_of_retry(stack))


def _consequence(model: Model, catch: Catch, outcome: Outcome) -> str:
    if outcome is Outcome.SWALLOWED:
        return (
            f"swallows the Retry. {_QUEUED} this attempt carries on. If it returns, it ends in "
            "SUCCESS, so the caller gets the wrong result"
        )
    replaced = f"raises another exception in place of the Retry. {_QUEUED}"
    if {"Ignore", "Reject"}.intersection(model.flow.replacements(catch)):
        return f"{replaced} the worker never hears of it, and records no RETRY"
    return f"{replaced} if that exception ends the attempt, the caller is told that the task failed"


def _repair(catch: ast.AST, outcome: Outcome) -> str:
    if isinstance(syntax.parent(catch), ast.TryStar) and isinstance(catch, ast.ExceptHandler):
        return "Catch only the errors you expect."  # a guard would raise the Retry in a group
    if isinstance(catch, ast.ExceptHandler):
        return "Catch only the errors you expect, or put `except TaskPredicate: raise` first."
    if isinstance(catch, ast.stmt):
        return "Move this statement out of `finally`."
    if not isinstance(syntax.parent(catch), ast.withitem):
        return "Leave `return_exceptions=True` out, or raise each Retry that gather() returns."
    if outcome is Outcome.REPLACED and syntax.last_name(catch) == "TaskGroup":
        return "Let the error itself leave the TaskGroup, and call retry() outside it."
    return "Suppress only the errors you expect, or retry outside the `with` block."


RULE = Rule("swallowed-retry", "The swallowed retry", "05-swallowed-retry.ipynb", check)
