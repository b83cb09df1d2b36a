"""Find the tasks that have autoretry_for, which may come from a base class or a wrapper."""

import ast
from collections.abc import Iterator

from ..source.module import Module
from ..source.syntax import Def
from .tasks import Tasks

OPTION = "autoretry_for"


def autoretry_tasks(tasks: Tasks, start: Module) -> list[tuple[Def, ast.AST]]:
    """Return each task that gets autoretry_for from this module, with the option's value."""
    if OPTION not in start.text:
        return []
    modules = [start]
    for provider in _option_providers(start):
        modules += tasks.uses.modules_using(provider)
    functions = [function for module in dict.fromkeys(modules) for function in module.functions]
    return [(f, value) for f in functions if (value := autoretry_for(tasks, f))]


def autoretry_for(tasks: Tasks, task: Def) -> ast.AST | None:
    """Return a task's autoretry_for, or None if it is unset or empty."""
    value = tasks.option(task, OPTION)
    return None if value is None or ast.unparse(value) in {"()", "[]", "None"} else value


def _option_providers(module: Module) -> Iterator[ast.AST]:
    """Yield the top-level classes, wrappers and dicts that may give other tasks the option."""
    for statement in module.statements_with(OPTION):
        if isinstance(statement, Def | ast.ClassDef):
            yield statement
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            yield statement.value
