"""A number or an exception passed where retry() expects the task's arguments."""

import ast
import re
from collections.abc import Iterator

from ..model import Model
from ..model.origins import Origin
from ..source import syntax
from .rule import Fault, Rule

_NUMBER_NAME = re.compile(
    r"(^|_)(countdown|delay|timeout|seconds|secs|backoff|wait|interval|retries|retry_after)$", re.I
)
_EXCEPTION_NAME = re.compile(r"^(e|ex|exc|err|error|exception)$|(Error|Exception)$")
_NUMBER_MAKERS = {"int", "float", "round", "len", "pow", "randint", "uniform", "total_seconds"}
_SEQUENCES = (ast.List, ast.Tuple, ast.ListComp)


def check(model: Model) -> Iterator[Fault]:
    for call in model.retries:
        args = call.args[0] if call.args else syntax.keyword(call, "args")
        if args is None or model.origins.functions(call.func):  # an override has its own signature
            continue
        if meant := _meant_as(model, args):
            written = ast.unparse(args)
            yield Fault(
                call,
                f"`{written}` is taken as `args`, the task's new arguments. retry() raises "
                "TypeError and queues nothing.",
                f"Name it: `retry({meant}={written})`.",
            )


def _meant_as(model: Model, args: ast.expr) -> str | None:
    values = model.uses.values(args)
    if any(isinstance(value, _SEQUENCES) for value in values):
        return None
    return next(filter(None, (_keyword_for(model, value) for value in [*values, args])), None)


def _keyword_for(model: Model, value: Origin) -> str | None:
    match value:
        case ast.ExceptHandler():
            return "exc"
        case ast.Constant(value=int() | float() as number) if number:
            return "countdown"
        case ast.BinOp(op=ast.Pow() | ast.Div() | ast.FloorDiv() | ast.Sub()):
            return "countdown"
        case ast.BinOp(left, _, right):
            sides = [*model.origins.of(left), *model.origins.of(right)]
            plain = [side for side in sides if not isinstance(side, ast.BinOp)]
            if not any(isinstance(side, _SEQUENCES) for side in plain):
                return next(filter(None, (_keyword_for(model, side) for side in plain)), None)
        case ast.Call() if syntax.last_name(value) in _NUMBER_MAKERS:
            return "countdown"
        case ast.Call(ast.Name("min" | "max"), [_, _]):
            return "countdown"
        case ast.arg(annotation=ast.Name("int" | "float")):
            return "countdown"
        case ast.AST():
            lineage = [b for c in model.origins.classes(value) for b in model.origins.lineage(c)]
            names = [syntax.last_name(value), *(base for base in lineage if isinstance(base, str))]
            if any(_EXCEPTION_NAME.search(name) for name in names):
                return "exc"
            if _NUMBER_NAME.search(names[0]):
                return "countdown"
    return None


RULE = Rule("positional-argument", "Three ways to call retry", "07-calling-retry.ipynb", check)
