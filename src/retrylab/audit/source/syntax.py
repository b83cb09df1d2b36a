"""Helpers for syntax trees, which need no file but the node's own."""

import ast
import builtins
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .module import CHILD_FIELDS, SCOPES, Module

Def = ast.FunctionDef | ast.AsyncFunctionDef
Function = Def | ast.Lambda
Try = ast.Try | ast.TryStar
With = ast.With | ast.AsyncWith
Loop = ast.For | ast.AsyncFor | ast.While
Arguments = dict[ast.arg, ast.expr]


Node = TypeVar("Node", bound=ast.AST)
Result = TypeVar("Result")


def cached_on_node(compute: Callable[[Node], Result]) -> Callable[[Node], Result]:
    """Cache a function's result on its node, so that it is freed with the tree."""

    def cached(node: Node) -> Result:
        cache: dict[str, Result] = vars(node)
        if compute.__name__ not in cache:
            cache[compute.__name__] = compute(node)
        return cache[compute.__name__]

    return cached


def parent(node: ast.AST) -> ast.AST | None:
    above: ast.AST | None = node.parent  # type: ignore[attr-defined]
    return above


def ancestors(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yield each node above this one, with the child that leads down to it."""
    while above := parent(node):
        yield above, node
        node = above


def module_of(node: ast.AST) -> Module:
    while above := parent(node):
        node = above
    module: Module = vars(node)["module"]
    return module


def scopes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the scopes around a node, innermost first.

    A decorator or a base class belongs to the scope around its statement.
    """
    for above, child in ancestors(node):
        if isinstance(above, ast.Lambda):
            if child is above.body:
                yield above
        elif isinstance(above, SCOPES) and isinstance(child, ast.stmt):
            yield above


@cached_on_node
def bindings_of(name: ast.Name) -> list[ast.AST]:
    """Return the assignments, imports, parameters and definitions that a name may refer to."""
    module = module_of(name)
    for depth, scope in enumerate(scopes(name)):
        visible = depth == 0 or not isinstance(scope, ast.ClassDef)
        if visible and (bindings := module.bindings.get((scope, name.id))):
            return bindings
    return []


def reads_of(binding: ast.AST) -> list[ast.Name]:
    """Return each use by name of a parameter or a definition, within its own file."""
    mentions = module_of(binding).mentions.get(last_name(binding), [])
    return [m for m in mentions if isinstance(m, ast.Name) and binding in bindings_of(m)]


def imported_as(name: ast.Name) -> str:
    """Return the dotted name of a builtin or an imported name, or else ""."""
    bindings = bindings_of(name)
    for alias in bindings:
        if isinstance(alias, ast.alias):
            statement = parent(alias)
            if isinstance(statement, ast.ImportFrom):
                return f"{'.' * statement.level}{statement.module or ''}.{alias.name}"
            return alias.name if alias.asname else name.id
    return f"builtins.{name.id}" if not bindings and hasattr(builtins, name.id) else ""


@cached_on_node
def assigned_values(name: ast.Name) -> list[ast.expr]:
    statements = map(parent, bindings_of(name))
    assignments = (ast.Assign, ast.AnnAssign, ast.NamedExpr)
    return [s.value for s in statements if isinstance(s, assignments) and s.value]


@cached_on_node
def function_of(node: ast.AST) -> Function | None:
    return next((scope for scope in scopes(node) if isinstance(scope, Function)), None)


def class_of(function: ast.AST) -> ast.ClassDef | None:
    scope = next(scopes(function), None)
    return scope if isinstance(scope, ast.ClassDef) else None


def classes_around(node: ast.AST) -> list[ast.ClassDef]:
    return [scope for scope in scopes(node) if isinstance(scope, ast.ClassDef)]


def body_around(node: ast.AST) -> list[ast.stmt]:
    """Return the statements of the `def` that contains a node."""
    function = function_of(node)
    return function.body if isinstance(function, Def) else []


def enclosing(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yield the ancestors that lie within the node's own function."""
    for above, child in ancestors(node):
        if isinstance(above, Function):
            return
        yield above, child


def contains(outer: ast.AST, node: ast.AST) -> bool:
    return node is outer or any(above is outer for above, _ in ancestors(node))


def executed(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield these nodes and their descendants in order, skipping nested scopes."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if type(node) in CHILD_FIELDS and type(node) not in SCOPES:
            yield node
            for field in reversed(CHILD_FIELDS[type(node)]):
                value = getattr(node, field)
                pending += value[::-1] if type(value) is list else [value]


def calls_in(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [node for node in executed(nodes) if isinstance(node, ast.Call)]


@cached_on_node
def body_calls(function: Def) -> list[ast.Call]:
    return calls_in(function.body)


def call_of(callee: ast.AST) -> ast.Call | None:
    """Return the call that calls this node, if any."""
    call = parent(callee)
    return call if isinstance(call, ast.Call) and call.func is callee else None


def callee_of(node: ast.expr) -> ast.expr:
    """Return `f` for both `f(x)` and `f`, since a decorator may be either."""
    return node.func if isinstance(node, ast.Call) else node


def arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(given.value for given in call.keywords)]


def call_given(argument: ast.expr) -> ast.Call | None:
    """Return the call that this node is an argument of, if any."""
    above = parent(argument)
    call = parent(above) if isinstance(above, ast.keyword) else above
    return call if isinstance(call, ast.Call) and call.func is not argument else None


def last_name(node: ast.AST) -> str:
    """Return `c` for `a.b.c`, for `a.b.c()` and for `def c`."""
    match node:
        case ast.Call():
            return last_name(node.func)
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return name
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
    return ""


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)


def is_constant(node: object, value: bool | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def statement_of(node: ast.AST) -> ast.stmt:
    return next(above for above, _ in ancestors(node) if isinstance(above, ast.stmt))


def precedes(first: Any, second: Any) -> bool:
    return (first.lineno, first.col_offset) < (second.lineno, second.col_offset)


def positional_parameters(function: Function) -> list[ast.arg]:
    return function.args.posonlyargs + function.args.args


def first_parameter(function: Function) -> ast.arg | None:
    """Return the parameter that receives the first argument, which may be `*args`."""
    return next(iter(positional_parameters(function)), function.args.vararg)


def owner_of(parameter: ast.arg) -> Function:
    return next(above for above, _ in ancestors(parameter) if isinstance(above, Function))


def self_parameter(function: Function) -> ast.arg | None:
    """Return the parameter that receives a method's instance or class."""
    if isinstance(function, ast.Lambda) or not class_of(function):
        return None
    if any(last_name(decorator) == "staticmethod" for decorator in function.decorator_list):
        return None
    return next(iter(positional_parameters(function)), None)


def bind(function: Function, call: ast.Call | None) -> Arguments:
    """Map each parameter to its argument in this call, except those that a `*` may supply."""
    parameters = positional_parameters(function)
    spec = function.args
    given, keywords = (call.args, call.keywords) if call else ([], [])
    bound: Arguments = {}
    if not any(isinstance(a, ast.Starred) for a in given) and all(k.arg for k in keywords):
        bound.update(zip(reversed(parameters), reversed(spec.defaults), strict=False))
        bound.update((p, d) for p, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d)
    if self_parameter(function):
        parameters = parameters[1:]
    for parameter, value in zip(parameters, given, strict=False):
        if isinstance(value, ast.Starred):
            break
        bound[parameter] = value
    by_name = {parameter.arg: parameter for parameter in parameters + spec.kwonlyargs}
    bound.update((by_name[k.arg], k.value) for k in keywords if k.arg in by_name)
    return bound
