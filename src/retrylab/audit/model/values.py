"""Infer the type of an expression, where the code shows it."""

import ast
from collections.abc import Iterator
from enum import Enum

from ..source import syntax
from .exceptions import is_exception_class
from .memo import Memo
from .origins import Origin
from .uses import Uses


class Type(Enum):
    NUMBER = "a number"
    TEXT = "text"
    EXCEPTION = "an exception"
    TIMEDELTA = "a timedelta"
    DATETIME = "a datetime"
    SEQUENCE = "a list"


_MADE_BY = {
    Type.NUMBER: "int float round len pow random.randint random.randrange random.uniform time.time",
    Type.TEXT: "str repr os.getenv os.environ.get traceback.format_exc",
    Type.TIMEDELTA: "datetime.timedelta django.utils.timezone.timedelta",
    Type.DATETIME: "datetime.datetime datetime.datetime.now datetime.datetime.utcnow"
    " django.utils.timezone.now",
    Type.SEQUENCE: "list tuple",
}
_MAKERS: dict[Origin, Type] = {
    name: made for made, names in _MADE_BY.items() for name in names.split()
}
# By the two operands, in either order. Others, such as two datetimes, depend on the operator.
_ARITHMETIC: dict[frozenset[Type | None], Type] = {
    frozenset({Type.NUMBER}): Type.NUMBER,
    frozenset({Type.TEXT}): Type.TEXT,
    frozenset({Type.NUMBER, Type.TIMEDELTA}): Type.TIMEDELTA,
    frozenset({Type.DATETIME, Type.TIMEDELTA}): Type.DATETIME,
}


class Values:
    def __init__(self, uses: Uses) -> None:
        self.uses = uses
        self.origins = uses.origins
        # None stands for a value that cannot be told.
        self.possible: Memo[ast.AST, Type | None] = Memo(self._possible)

    def type_of(self, node: ast.AST) -> Type | None:
        """Return an expression's type, if all its possible values have the same one."""
        possible = self.possible(node)
        return possible[0] if len(possible) == 1 else None

    def may_be_none(self, node: ast.AST) -> bool:
        values = self.uses.values(node)
        if any(_is_fallback(value) and not syntax.is_constant(value, None) for value in values):
            return False
        return any(_is_fallback(v) or (_is_look_up(v) and not _has_default(v)) for v in values)

    def is_optional(self, node: ast.AST) -> bool:
        """Whether a default, or None, may take the place of its value."""
        return any(_is_fallback(v) or _is_look_up(v) for v in self.uses.values(node))

    def _possible(self, node: ast.AST) -> Iterator[Type | None]:
        values = self.uses.values(node)
        for value in [v for v in values if not _is_fallback(v)] or values:
            yield from self._types(value) or ([] if self._is_followed(value) else [None])

    def _is_followed(self, value: Origin) -> bool:
        """Whether a parameter or a call has been resolved to further values."""
        if isinstance(value, ast.arg):
            calls = self.uses.calls(function := syntax.owner_of(value))
            return bool(calls) and all(value in syntax.bind(function, call) for call in calls)
        return isinstance(value, ast.Call) and bool(self.origins.functions(value.func))

    def _types(self, value: Origin) -> list[Type | None]:
        match value:
            case ast.ExceptHandler():
                return [Type.EXCEPTION]
            case ast.Constant(str()) | ast.JoinedStr() | ast.BinOp(ast.Constant(str()), ast.Mod()):
                return [Type.TEXT]
            case ast.Constant(int() | float()) | ast.BinOp(op=ast.Pow()):
                return [Type.NUMBER]
            case ast.Attribute(ast.Attribute(attr="request"), "retries"):
                return [Type.NUMBER]
            case ast.List() | ast.Tuple() | ast.ListComp():
                return [Type.SEQUENCE]
            case ast.BinOp(left, operator, right):
                sides = frozenset([*self.possible(left), *self.possible(right)])
                if sides == {Type.TIMEDELTA} and isinstance(operator, ast.Add | ast.Sub):
                    return [Type.TIMEDELTA]
                return [Type.SEQUENCE if Type.SEQUENCE in sides else _ARITHMETIC.get(sides)]
            case ast.Subscript(of) | ast.Call(ast.Attribute(of, "get")) if self._holds_text(of):
                return [Type.TEXT]
            case ast.Call(ast.Attribute(ast.Constant(str()), "format" | "join")):
                return [Type.TEXT]
            case ast.Call(ast.Attribute(attr="total_seconds")):
                return [Type.NUMBER]
            case ast.Call(ast.Name("getattr"), [_, _, default]):
                return [None, *self.possible(default)]
            case ast.Call(maker) | ast.arg(annotation=ast.expr() as maker):
                return [
                    _MAKERS.get(origin, Type.EXCEPTION)
                    for origin in self.origins.of(maker)
                    if origin in _MAKERS or is_exception_class(self.origins, origin)
                ]
        return []

    def _holds_text(self, table: ast.expr) -> bool:
        """Whether a mapping is the environment or HTTP headers, and not `task.request.headers`."""
        for value in self.uses.values(table):
            match value:
                case ast.Attribute(owner, "headers"):
                    owners = [owner, *self.uses.values(owner)]
                    return not any(getattr(o, "attr", "") == "request" for o in owners)
                case "os.environ":
                    return True
        return False


def _is_fallback(value: Origin) -> bool:
    """Whether a value is None or a default, such as the 60 of `header or 60`."""
    return isinstance(value, ast.Constant) and (
        value.value is None or isinstance(syntax.parent(value), ast.BoolOp)
    )


def _is_look_up(value: Origin) -> bool:
    return isinstance(value, ast.Call) and syntax.last_name(value) in {"get", "getenv"}


def _has_default(look_up: Origin) -> bool:
    return isinstance(look_up, ast.Call) and len(look_up.args + look_up.keywords) > 1
