"""The shared model that the rules ask. Each layer builds on the one before it:

origins (what a name means) -> uses (who refers to it) -> tasks (what is Celery's)
-> routes (the ways out of a function) -> flow (what an exception meets on the way).

A verdict may rest on a name that Python or a library chose, and never on one of the project's.
"""

import ast
from collections.abc import Iterator

from ..source.module import Module
from ..source.project import Project
from ..source.syntax import Arguments
from .autoretry import autoretry_tasks
from .exceptions import RETRY
from .flow import Catch, Fate, Flow
from .marks import Marks
from .memo import Memo
from .origins import Origins
from .out_of_sight import OutOfSight
from .retry_call import RetryCalls, raises_retry
from .routes import Routes, Trail
from .tasks import Tasks
from .uses import Uses
from .values import Values


class Model:
    def __init__(self, project: Project) -> None:
        self.origins = Origins(project)
        self.uses = Uses(self.origins)
        self.tasks = Tasks(self.uses)
        self.routes = Routes(self.tasks)
        self.flow = Flow(self.routes)
        self.values = Values(self.uses)
        self.retry_calls = RetryCalls(self.tasks, self.values)
        self.marks = Marks(self.tasks)
        self.out_of_sight = OutOfSight(self.routes)
        # Where the Retry of a call is stopped, each with the trail of calls that leads there.
        self.stops: Memo[ast.Call, tuple[Catch, Trail]] = Memo(self._stops)

    def start_from(self, module: Module) -> None:
        """Sets what the rules look at next. All that was worked out so far is kept."""
        self.module = module
        self.retries = self.tasks.retries_in(module)
        self.queuing_retries = list(filter(self.retry_calls.queues, self.retries))
        self.autoretry_tasks = autoretry_tasks(self.tasks, module)

    def stopped_retries(self, fate: Fate) -> Iterator[tuple[Catch, Trail]]:
        for retry in self.queuing_retries:
            yield from ((c, trail) for c, trail in self.stops(retry) if c.fate is fate)
        for task, option in self.autoretry_tasks:
            for point in (p for way in self.routes.class_passages(task) for p in way.points):
                if (catch := self._first_stop(point, {})) and catch.fate is fate:
                    yield catch, (option, point)

    def _stops(self, retry: ast.Call) -> Iterator[tuple[Catch, Trail]]:
        if raises_retry(retry):
            for route in self.routes.outward(retry, self._first_stop):
                if route.obstacle:
                    yield route.obstacle, route.trail

    def _first_stop(self, node: ast.AST, arguments: Arguments) -> Catch | None:
        catches = self.flow.catches(node, RETRY, arguments)
        return next((c for c in catches if c.fate is not Fate.RERAISED), None)
