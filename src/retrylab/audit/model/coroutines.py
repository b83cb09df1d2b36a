"""Find where asyncio keeps a coroutine's exception from its caller."""

import ast
from collections.abc import Iterator

from ..reachable import reachable
from ..source import syntax
from ..source.module import Module
from .origins import Origin
from .uses import Uses


def gathers_around(uses: Uses, call: ast.AST) -> Iterator[ast.Call]:
    """Yield each `gather()` that returns this coroutine's exception, which nobody then raises."""
    origins, module = uses.origins, syntax.module_of(call)

    def awaited_by(node: Origin) -> list[Origin]:
        if isinstance(node, ast.Starred):
            return origins.elements(node.value)
        if isinstance(node, ast.Call):  # gather() itself, create_task(), wait_for() and the like
            is_asyncios = any(n.startswith("asyncio.") for n in origins.external_names(node.func))
            return origins.of_all(node.args) if is_asyncios else []
        return []

    for gather in filter(None, map(syntax.call_of, module.mentions.get("gather", []))):
        if (
            syntax.is_constant(syntax.keyword(gather, "return_exceptions"), True)
            and isinstance(call, ast.Call)
            and call in reachable(awaited_by(gather), awaited_by)
            and any(isinstance(f, ast.AsyncFunctionDef) for f in origins.helpers(call))
            and gather not in _raised_from(uses, module)
        ):
            yield gather


def wraps_in_a_group(uses: Uses, manager: ast.expr) -> bool:
    """Whether it is a TaskGroup, in a module that never raises a member of an exception group."""
    return "asyncio.TaskGroup" in uses.origins.of(syntax.callee_of(manager)) and not any(
        isinstance(node, ast.Attribute)
        and node.attr == "exceptions"
        and any(isinstance(owner, ast.ExceptHandler) for owner in uses.values(node.value))
        for node in _raised_from(uses, syntax.module_of(manager))
    )


def _raised_from(uses: Uses, module: Module) -> Iterator[ast.AST]:
    """Yield all that a module's `raise` statements take an existing exception from."""

    def inputs(node: ast.AST) -> Iterator[ast.AST]:
        if isinstance(node, ast.expr):
            yield from ast.iter_child_nodes(node)
            yield from (value for value in uses.values(node) if isinstance(value, ast.expr))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            above, _ = next(p for p in syntax.ancestors(node) if not isinstance(p[0], ast.Tuple))
            yield from (source for source in ast.iter_child_nodes(above) if source is not node)

    raised = (node.exc for node in ast.walk(module.tree) if isinstance(node, ast.Raise))
    return reachable(
        (each for each in raised if isinstance(each, ast.Name | ast.Subscript)), inputs
    )
