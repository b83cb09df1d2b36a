"""The analysis that the rules share. Each layer builds on the one before it:

origins (what a name means) -> uses (who refers to it) -> tasks (which functions are tasks)
-> call_graph (the callers and wrappers of a function) -> flow (what catches an exception).

A verdict may rest on a name that Python or a library chose, and never on one of the project's.
"""

import ast
from collections.abc import Iterator

from ..source.module import Module
from ..source.project import Project
from ..source.syntax import Arguments
from .apps import Apps
from .autoretry import autoretry_tasks
from .call_graph import CallGraph, CallStack
from .exceptions import RETRY
from .flow import Catch, Flow, Outcome
from .indirect_uses import IndirectUses
from .marks import Marks
from .memo import Memo
from .origins import Origins
from .retry_call import RetryCalls, raises_retry
from .tasks import Tasks
from .uses import Uses
from .values import Values


class Model:
    def __init__(self, project: Project) -> None:
        # An app's base class is found through origins, and is itself the origin of a task's `self`.
        self.origins = Origins(project, lambda task, decorators: apps.bases(task, decorators))
        apps: Apps = Apps(self.origins)
        self.uses = Uses(self.origins, apps)
        self.tasks = Tasks(self.uses)
        self.call_graph = CallGraph(self.tasks)
        self.flow = Flow(self.call_graph)
        self.values = Values(self.uses)
        self.retry_calls = RetryCalls(self.tasks, self.values)
        self.marks = Marks(self.tasks)
        self.indirect_uses = IndirectUses(self.call_graph)
        # Where the Retry of a call is stopped, each with the stack of calls that leads there.
        self.stops: Memo[ast.Call, tuple[Catch, CallStack]] = Memo(self._stops)

    def start_from(self, module: Module) -> None:
        """Set the module that the rules check next. Cached results are kept."""
        self.module = module
        self.retries = self.tasks.retries_in(module)
        self.queuing_retries = list(filter(self.retry_calls.queues, self.retries))
        self.autoretry_tasks = autoretry_tasks(self.tasks, module)

    def stopped_retries(self, outcome: Outcome) -> Iterator[tuple[Catch, CallStack]]:
        """Yield each handler that gives a Retry this outcome, with the calls that lead to it."""
        for retry in self.queuing_retries:
            yield from ((c, stack) for c, stack in self.stops(retry) if c.outcome is outcome)
        for task, option in self.autoretry_tasks:
            for point in (p for way in self.call_graph.class_wrappers(task) for p in way.points):
                if (catch := self._first_stop(point, {})) and catch.outcome is outcome:
                    yield catch, (option, point)

    def _stops(self, retry: ast.Call) -> Iterator[tuple[Catch, CallStack]]:
        if raises_retry(retry):
            for route in self.call_graph.outward(retry, self._first_stop):
                if route.obstacle:
                    yield route.obstacle, route.stack

    def _first_stop(self, node: ast.AST, arguments: Arguments) -> Catch | None:
        catches = self.flow.catches(node, RETRY, arguments)
        return next((c for c in catches if c.outcome is not Outcome.RERAISED), None)
