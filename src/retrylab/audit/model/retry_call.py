"""What a call of retry() does, judged by its arguments."""

import ast
import re

from ..source import syntax
from .origins import Origin, Origins
from .uses import Uses

_NUMBER_NAME = re.compile(
    r"(^|_)(countdown|delay|timeout|seconds|secs|backoff|wait|interval|retries|retry_after)$", re.I
)
_EXCEPTION_NAME = re.compile(r"^(e|ex|exc|err|error|exception)$|(Error|Exception)$")
_NUMBER_MAKERS = {"int", "float", "round", "len", "pow", "randint", "uniform", "total_seconds"}
_SEQUENCES = (ast.List, ast.Tuple, ast.ListComp)


def raises_retry(retry: ast.Call) -> bool:
    throws = not syntax.is_constant(syntax.keyword(retry, "throw"), False)
    return throws or isinstance(syntax.parent(retry), ast.Raise)


def new_args(retry: ast.Call) -> ast.expr | None:
    return retry.args[0] if retry.args else syntax.keyword(retry, "args")


def misplaced_as_args(uses: Uses, retry: ast.Call) -> str | None:
    """The keyword that was meant, if `args` is given a number or an exception."""
    args = new_args(retry)
    if args is None or uses.origins.functions(retry.func):  # an override has its own signature
        return None
    values = uses.values(args)
    if any(isinstance(value, _SEQUENCES) for value in values):
        return None
    return next(filter(None, (_keyword_for(uses.origins, v) for v in [*values, args])), None)


def _keyword_for(origins: Origins, value: Origin) -> str | None:
    match value:
        case ast.ExceptHandler():
            return "exc"
        case ast.Constant(value=int() | float() as number) if number:
            return "countdown"
        case ast.BinOp(op=ast.Pow() | ast.Div() | ast.FloorDiv() | ast.Sub()):
            return "countdown"
        case ast.BinOp(left, _, right):
            sides = [*origins.of(left), *origins.of(right)]
            plain = [side for side in sides if not isinstance(side, ast.BinOp)]
            if not any(isinstance(side, _SEQUENCES) for side in plain):
                return next(filter(None, (_keyword_for(origins, side) for side in plain)), None)
        case ast.Call() if syntax.last_name(value) in _NUMBER_MAKERS:
            return "countdown"
        case ast.Call(ast.Name("min" | "max"), [_, _]):
            return "countdown"
        case ast.arg(annotation=ast.Name("int" | "float")):
            return "countdown"
        case ast.AST():
            lineage = [b for c in origins.classes(value) for b in origins.lineage(c)]
            names = [syntax.last_name(value), *(base for base in lineage if isinstance(base, str))]
            if any(_EXCEPTION_NAME.search(name) for name in names):
                return "exc"
            if _NUMBER_NAME.search(names[0]):
                return "countdown"
    return None
