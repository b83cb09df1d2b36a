"""The shared model that the rules ask. Each layer builds on the one before it:

origins (what a name means) -> uses (who refers to it) -> tasks (what is Celery's)
-> routes (the ways out of a function) -> flow (what an exception meets on the way).
"""

import ast
from collections.abc import Iterator
from functools import cached_property

from ..source.module import Module
from ..source.project import Project
from ..source.syntax import Arguments, Def
from .exceptions import RETRY
from .flow import Catch, Fate, Flow, raises_retry
from .origins import Origins
from .routes import Route, Routes
from .tasks import Tasks
from .uses import Uses


class Model:
    def __init__(self, project: Project, modules: list[Module]) -> None:
        self.modules = modules
        self.origins = Origins(project)
        self.uses = Uses(self.origins)
        self.tasks = Tasks(self.uses)
        self.routes = Routes(self.tasks)
        self.flow = Flow(self.routes)

    @cached_property
    def retries(self) -> list[ast.Call]:
        return [call for module in self.modules for call in self.tasks.retries_in(module)]

    @cached_property
    def autoretry_tasks(self) -> list[tuple[Def, ast.AST]]:
        """Each task with its autoretry_for, which may come from a base class or a wrapper."""
        modules = [module for module in self.modules if "autoretry_for" in module.text]
        for module in list(modules):
            for carrier in self._option_carriers(module):
                modules += self.uses.modules_using(carrier)
        functions = [f for module in dict.fromkeys(modules) for f in module.functions]
        options = [(f, self.tasks.option(f, "autoretry_for")) for f in functions]
        return [(function, option) for function, option in options if option]

    def _option_carriers(self, module: Module) -> Iterator[ast.AST]:
        """Top-level classes, wrappers and dicts that may give autoretry_for to tasks elsewhere."""
        lines = module.text.split("\n")
        for statement in module.tree.body:
            # A function's lineno is that of its `def`, so its own decorators do not count.
            source = lines[statement.lineno - 1 : statement.end_lineno]
            if any("autoretry_for" in line for line in source):
                if isinstance(statement, Def | ast.ClassDef):
                    yield statement
                elif isinstance(statement, ast.Assign):
                    yield statement.targets[0]

    def stopped_retries(self, fate: Fate) -> Iterator[tuple[Catch, tuple[ast.AST, ...]]]:
        """Each catch at which a Retry meets this fate, with the trail from the retry call."""
        for route in self._retry_routes:
            if route.obstacle and _fate_of_retry(route.obstacle) is fate:
                yield route.obstacle, route.trail

    @cached_property
    def _retry_routes(self) -> list[Route[Catch]]:
        raising = filter(raises_retry, self.retries)
        return [route for call in raising for route in self.routes.outward(call, self._stop)]

    def _stop(self, node: ast.AST, arguments: Arguments) -> Catch | None:
        catches = self.flow.catches(node, RETRY, arguments)
        return next((c for c in catches if _fate_of_retry(c) is not Fate.RERAISED), None)


def _fate_of_retry(catch: Catch) -> Fate:
    """The worst that may happen, except that a test for some special error is taken to fail."""
    order = [Fate.RETRIED, Fate.SWALLOWED, Fate.REPLACED, Fate.RERAISED]
    if catch.handling.inspected:
        order.reverse()
    return next((fate for fate in order if fate in catch.handling.fates), Fate.RERAISED)
