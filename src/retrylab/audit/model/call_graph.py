"""Follow a call outwards: through decorators, to each caller, and finally to the worker."""

import ast
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..source import syntax
from ..source.syntax import Arguments, Def, Function
from .memo import Memo
from .tasks import Tasks

Obstacle = TypeVar("Obstacle")
CallStack = tuple[ast.AST, ...]  # a call, then the calls that lead to it
_RUN_THE_TASK = {"__call__", "run"}


@dataclass(frozen=True, eq=False)
class Wrapper:
    """The points at which a decorator, context manager or helper runs the code that it wraps."""

    points: Sequence[ast.AST]
    arguments: Arguments = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Exit:
    """One way out of a function, and the wrappers on the way."""

    wrappers: Sequence[Wrapper]
    to: ast.AST  # a call, or the function itself where the worker is its caller


@dataclass(frozen=True)
class Route(Generic[Obstacle]):
    stack: CallStack
    obstacle: Obstacle | None = None
    task: Function | None = None  # set where the route reaches the worker


class CallGraph:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self.uses = tasks.uses
        self.origins = tasks.origins
        self._exits: Memo[tuple[Function, ast.expr | None], Exit] = Memo(self._find_exits)

    def outward(
        self, start: ast.Call, obstacle_at: Callable[[ast.AST, Arguments], Obstacle | None]
    ) -> Iterator[Route[Obstacle]]:
        """Yield the shortest route from a call to each place on the way out, up to an obstacle."""
        pending: deque[CallStack] = deque([(start,)])
        visited: set[ast.AST] = set()
        while pending:
            stack = pending.popleft()
            obstacle = obstacle_at(stack[-1], {})
            yield Route(stack, obstacle)
            function = syntax.function_of(stack[-1])
            if obstacle or not function or function in visited:
                continue
            visited.add(function)
            for way in self._exits((function, None)):
                if len(stack) == 1 and _leaves_receiver_none(way.to, function, start):
                    continue
                for wrapper in way.wrappers:
                    met = [(p, obstacle_at(p, wrapper.arguments)) for p in wrapper.points]
                    yield from (Route((*stack, point), o) for point, o in met if o)
                    if met and all(o for _, o in met):
                        break
                else:
                    if isinstance(way.to, Function):
                        yield Route(stack, task=way.to)
                    else:
                        pending.append((*stack, way.to))

    def wrappers_around(self, function: Function, after: ast.expr | None = None) -> list[Wrapper]:
        """Return the wrappers that a function's decorators add, innermost first."""
        decorators = function.decorator_list[::-1] if isinstance(function, Def) else []
        wrappers: list[Wrapper] = []
        for decorator in decorators[decorators.index(after) + 1 if after else 0 :]:
            wrappers.append(self._decorator_wrapper(decorator))
            if self.tasks.makers(decorator):
                break  # decorators above this one are not part of what the worker runs
        return wrappers

    def context_wrapper(self, manager: ast.expr) -> Wrapper:
        """Return the `yield` of a @contextmanager, at which the block's exception is raised."""
        for call in self.origins.calls_behind(manager):
            for helper in self.origins.helpers(call):
                decorators = self.origins.of_all(helper.decorator_list)
                if any(isinstance(d, str) and d.endswith("contextmanager") for d in decorators):
                    yields = [n for n in syntax.executed(helper.body) if isinstance(n, ast.Yield)]
                    return Wrapper(yields, syntax.bind(helper, call))
        return Wrapper([])

    def _find_exits(self, key: tuple[Function, ast.expr | None]) -> Iterator[Exit]:
        """Yield the ways out of a function, or out of the wrapper that one decorator made."""
        function, after = key
        wrappers = self.wrappers_around(function, after) + self.class_wrappers(function)
        if self.tasks.is_task(function):
            yield Exit(wrappers, function)
            if not self.tasks.is_run_method(function):
                return  # a task that is called directly publishes no retry
        for use in self.uses.of(function):
            yield from (Exit([*wrappers, *w.wrappers], w.to) for w in self._exits_at(use, function))

    def _exits_at(self, use: ast.expr, function: Function) -> Iterator[Exit]:
        if call := syntax.call_of(use):
            yield Exit([], call)
        elif (call := syntax.call_given(use)) and (points := self._callback_points(use, call)):
            yield Exit([Wrapper(points)], call)
        elif any(isinstance(node, ast.Return) for node, _ in syntax.enclosing(use)):
            for decorated in self.uses.decorated_with(function):
                yield from self._exits(decorated)

    def _callback_points(self, callback: ast.expr, call: ast.Call) -> list[ast.AST]:
        return [
            point
            for helper in self.origins.functions(call.func)
            for parameter, argument in syntax.bind(helper, call).items()
            if argument is callback
            for point in self._calls_of(parameter)
            if syntax.function_of(point) is helper
        ]

    def _calls_of(self, parameter: ast.arg) -> list[ast.AST]:
        return [call for name in syntax.reads_of(parameter) if (call := syntax.call_of(name))]

    def _decorator_wrapper(self, decorator: ast.expr) -> Wrapper:
        call = decorator if isinstance(decorator, ast.Call) else None
        if call and (wrapper := self.context_wrapper(call)).points:
            return wrapper
        for origin in self.origins.of(syntax.callee_of(decorator)):
            if isinstance(origin, Def):
                nested = [n for n in ast.walk(origin) if isinstance(n, Def) and n is not origin]
                points = self._wrapped_calls(nested if call else [origin, *nested])
                return Wrapper(points or self._wrapped_calls([origin]), syntax.bind(origin, call))
            if isinstance(origin, ast.ClassDef):
                methods = self.origins.methods(origin, "__call__")
                if call:
                    return Wrapper(self._wrapped_calls(methods), self.constructor_arguments(call))
                # Without arguments, the class keeps the function that its __init__ was given.
                calls = [c for method in methods for c in syntax.body_calls(method)]
                callees = [(c, origin) for c in calls for origin in self.origins.of(c.func)]
                return Wrapper([c for c, callee in callees if isinstance(callee, ast.arg)])
        return Wrapper([])

    def constructor_arguments(self, call: ast.Call) -> Arguments:
        inits = self.origins.methods(call, "__init__")
        return syntax.bind(inits[0], call) if inits else {}

    def _wrapped_calls(self, decorators: Sequence[Def]) -> list[ast.AST]:
        """Return the calls of the function that any of these receives as its first argument."""
        points: list[ast.AST] = []
        for decorator in decorators:
            skip = 1 if syntax.self_parameter(decorator) else 0
            for parameter in syntax.positional_parameters(decorator)[skip : skip + 1]:
                points += self._calls_of(parameter)
        return points

    def class_wrappers(self, task: Function) -> list[Wrapper]:
        """Return the `__call__` of each task class, which wraps the task and autoretry_for."""
        return [
            Wrapper([c for c in syntax.body_calls(method) if syntax.last_name(c) in _RUN_THE_TASK])
            for cls in self.tasks.task_classes(task)
            for method in self.origins.methods(cls, "__call__")
        ]


def no_obstacle(node: ast.AST, arguments: Arguments) -> bool:
    return False


def _leaves_receiver_none(caller: ast.AST, function: Function, start: ast.Call) -> bool:
    """Whether the caller leaves None in the parameter that retry() is called on.

    `helper(url)` cannot reach the `task.retry()` in `def helper(url, task=None)`.
    """
    match caller, start.func:
        case ast.Call() as call, ast.Attribute(ast.Name(receiver)):
            return any(
                parameter.arg == receiver
                and syntax.is_constant(argument, None)
                and len(syntax.module_of(function).bindings[function, receiver]) == 1
                for parameter, argument in syntax.bind(function, call).items()
            )
    return False
