"""The types of a rule and its results, and helpers for wording them."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..model import Model
from ..model.values import Type
from ..source import syntax

Note = tuple[ast.AST, str]
_DEFAULTS = {"countdown": 180, "max_retries": 3}


@dataclass(frozen=True)
class Fault:
    node: ast.AST
    message: str
    repair: str
    notes: Sequence[Note] = ()


@dataclass(frozen=True)
class Rule:
    name: str
    lesson: str
    notebook: str
    check: Callable[[Model], Iterator[Fault]]


def call_path(stack: Sequence[ast.AST], at_the_end: str) -> list[Note]:
    """Return a note for each call in a stack, outermost first."""
    start, *callers = stack
    notes = [(call, f"{_inside(call)} calls {_callee(call)}()") for call in reversed(callers)]
    return [*notes, (start, f"{_inside(start)} {at_the_end}")]


def path_of_retry(stack: Sequence[ast.AST]) -> list[Note]:
    """Return the notes for a stack that starts at retry(), or at the value of autoretry_for."""
    if isinstance(stack[0], ast.Call) and syntax.function_of(stack[0]):
        return call_path(stack, "raises Retry")
    return [*call_path(stack, "")[:-1], (stack[0], "autoretry_for raises Retry")]


def describe(catch: ast.AST) -> str:
    """Quote a handler as its author wrote it."""
    if isinstance(catch, ast.ExceptHandler):
        star = "*" if isinstance(syntax.parent(catch), ast.TryStar) else ""
        return f"`except{star} {ast.unparse(catch.type)}`" if catch.type else "a bare `except`"
    if isinstance(catch, ast.stmt):
        return f"`{type(catch).__name__.lower()}` in `finally`"
    if isinstance(syntax.parent(catch), ast.withitem):
        return f"`with {ast.unparse(catch)}`"
    return "`gather(return_exceptions=True)`"


def as_argument(model: Model, keyword: str, value: ast.expr, held: Type | None) -> str:
    """Return the correct way to pass a value that was meant for `countdown=` or `max_retries=`."""
    written = ast.unparse(value)
    match held:
        case Type.TEXT:
            if model.values.may_be_none(value):
                written += f" or {_DEFAULTS[keyword]}"
            has_fraction = isinstance(value, ast.Constant) and "." in written
            return f"{keyword}={'float' if has_fraction else 'int'}({written})"
        case Type.TIMEDELTA:
            return f"countdown={ast.unparse(ast.Attribute(value, 'total_seconds'))}()"
        case Type.DATETIME:
            return f"eta={written}"
        case Type.EXCEPTION:
            return f"exc={written}"
    return f"{keyword}={written}"


def needs_a_number(delay: ast.AST) -> str:
    """Return a warning that `countdown=` needs a number, unless `delay` is a literal one."""
    if isinstance(delay, ast.Constant) and isinstance(delay.value, int | float):
        return ""
    return " It must be a number, or no retry is sent: a header's text needs `int()`."


def _inside(node: ast.AST) -> str:
    function = syntax.function_of(node)
    return (syntax.last_name(function) or "a lambda") if function else "the module"


def _callee(call: ast.AST) -> str:
    return ast.unparse(call.func if isinstance(call, ast.Call) else call)
