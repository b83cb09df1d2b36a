"""An `except MaxRetriesExceededError` that cannot run, since each retry() under it has `exc=`."""

import ast
from collections.abc import Iterator

from ..model import Model
from ..model.call_graph import no_obstacle
from ..model.exceptions import classes_named, kind_of
from ..model.tasks import is_celery_name
from ..source import syntax
from ..source.syntax import Try
from .rule import Fault, Rule, call_path, describe

_SPENT = "MaxRetriesExceededError"


def check(model: Model) -> Iterator[Fault]:
    for retry in model.queuing_retries:
        if not _raises_its_own(model, retry):
            continue
        for route in model.call_graph.outward(retry, no_obstacle):
            for block, child in syntax.enclosing(route.stack[-1]):
                if isinstance(block, Try) and child in block.body:
                    yield from (
                        Fault(
                            handler,
                            f"{describe(handler)} never runs. retry() is given `exc=`, so it "
                            "raises that exception when the retries run out.",
                            "Catch the error that you pass as `exc=`, or leave `exc=` out.",
                            call_path(route.stack, "passes `exc=`"),
                        )
                        for handler in block.handlers
                        if _names_it(model, handler.type) and _is_dead(model, block, retry)
                    )


def _is_dead(model: Model, block: Try, retry: ast.Call) -> bool:
    """Whether the block leads to this retry, and to nothing that raises the handler's error."""
    nodes = list(model.origins.run_by(block.body))
    retries = [n for n in nodes if isinstance(n, ast.Call) and model.tasks.is_retry(n)]
    return (
        retry in retries  # a decorator's `try` is around other tasks too
        and all(_raises_its_own(model, each) for each in retries)
        and not any(_names_it(model, n.exc) for n in nodes if isinstance(n, ast.Raise))
    )


def _raises_its_own(model: Model, retry: ast.Call) -> bool:
    """Whether the call always has an `exc=`, of some other class."""
    exc = model.retry_calls.keywords(retry).get("exc")
    exc = exc or next(iter(retry.args[2:]), None)
    if exc is None or isinstance(exc, ast.Starred) or model.values.may_be_none(exc):
        return False
    return not any(_may_be_it(model, value) for value in model.uses.values(exc))


def _may_be_it(model: Model, value: object) -> bool:
    """Whether a value is of that class or a subclass, or is whatever another retry() raised."""
    if isinstance(value, ast.ExceptHandler):
        block = syntax.parent(value)
        calls = syntax.calls_in(block.body) if isinstance(block, Try) else []
        return any(map(model.tasks.is_retry, calls)) or _may_be_it(model, value.type)
    if not isinstance(value, ast.expr):
        return False
    classes = classes_named(model.origins, syntax.callee_of(value), {})
    return _names_it(model, value) or any(_SPENT in kind_of(model.origins, c) for c in classes)


def _names_it(model: Model, node: object) -> bool:
    """Whether it is Celery's class and no other, or an instance of that."""
    if isinstance(node, ast.Tuple):
        return all(_names_it(model, each) for each in node.elts)
    if not isinstance(node, ast.expr):
        return False
    node = syntax.callee_of(node)
    if names := model.origins.external_names(node):
        return any(is_celery_name(name, {_SPENT}) for name in names)
    return any(getattr(origin, "attr", "") == _SPENT for origin in model.origins.of(node))


RULE = Rule("dead-handler", "The retry budget", "13-retry-budget.ipynb", check)
