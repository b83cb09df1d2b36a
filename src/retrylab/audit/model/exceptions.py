"""Resolve exception classes, and those that an `except` clause names."""

import ast
import builtins
from collections.abc import Iterator

from ..reachable import reachable
from ..source import syntax
from ..source.syntax import Arguments
from .origins import Origin, Origins

ExceptionClass = ast.ClassDef | str
# An exception, described by every class that would catch it.
Kind = frozenset[ExceptionClass]

BROAD: Kind = frozenset({"Exception", "BaseException"})
RETRY: Kind = BROAD | {"Retry", "TaskPredicate", "CeleryError"}
_SURELY_EXCEPTIONS = ("BaseException", "celery.exceptions.", "requests.exceptions.")


def classes_named(
    origins: Origins, expression: ast.AST, arguments: Arguments
) -> list[ExceptionClass]:
    """Return the classes in an expression, following aliases, tuples and known arguments."""
    found = reachable(origins.of(expression), lambda o: origins.of_all(_parts(o, arguments)))
    return [_canonical(origin) for origin in found if isinstance(origin, ExceptionClass)]


def kind_of(origins: Origins, cls: ExceptionClass) -> Kind:
    """Return every class that would catch an exception of this class."""
    return BROAD.union(map(_canonical, _ancestors(origins, cls)))


def is_exception_class(origins: Origins, origin: Origin) -> bool:
    bases = _ancestors(origins, origin) if isinstance(origin, ExceptionClass) else []
    return any(isinstance(base, str) and base.startswith(_SURELY_EXCEPTIONS) for base in bases)


def short_name(cls: ExceptionClass) -> str:
    return cls.rpartition(".")[2] if isinstance(cls, str) else cls.name


def _ancestors(origins: Origins, cls: ExceptionClass) -> Iterator[ExceptionClass]:
    for base in origins.lineage(cls) if isinstance(cls, ast.ClassDef) else [cls]:
        yield base
        if isinstance(base, str) and isinstance(builtin := getattr(builtins, base, None), type):
            yield from (ancestor.__name__ for ancestor in builtin.__mro__)


def _canonical(cls: ExceptionClass) -> ExceptionClass:
    is_known = isinstance(cls, str) and cls.startswith(("celery.", "builtins."))
    return short_name(cls) if is_known else cls


def _parts(node: Origin, arguments: Arguments) -> list[ast.expr]:
    match node:
        case ast.Tuple() | ast.List():
            return node.elts
        case ast.Starred():
            return [node.value]
        case ast.BinOp():
            return [node.left, node.right]
        case ast.Call() if syntax.last_name(node) == "tuple":
            return node.args
        case ast.arg() if node in arguments:
            return [arguments[node]]
    return []
