"""Find what catches an exception within a function, and what it then does with it."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from ..source import syntax
from ..source.syntax import Arguments, Def, Try, With
from .branches import Branches, truth
from .call_graph import CallGraph
from .coroutines import gathers_around, wraps_in_a_group
from .exceptions import RETRY, ExceptionClass, Kind, classes_named
from .retry_call import raises_retry

MAX_HELPER_DEPTH = 4
_RERAISERS = {
    "celery.exceptions.reraise",
    "celery.utils.serialization.raise_with_context",
    "future.utils.raise_with_traceback",
    "six.reraise",
}


class Outcome(IntEnum):
    """What a handler does with an exception, from the least harmful to the most."""

    RERAISED = auto()
    REPLACED = auto()  # by another exception
    SWALLOWED = auto()
    RETRIED = auto()


@dataclass(frozen=True, eq=False)
class Catch:
    """Code that catches an exception, and its possible outcomes."""

    node: ast.AST  # an `except` clause, a context manager, a jump out of `finally`, or gather()
    outcomes: dict[Outcome, ast.AST]  # all that may become of the exception, each with what does it
    inspected: bool = False  # a branch depends on the exception in a way that cannot be decided

    @property
    def outcome(self) -> Outcome:
        """The worst outcome, or the mildest if the handler tests for some special error."""
        return (min if self.inspected else max)(self.outcomes, default=Outcome.RERAISED)


class Flow:
    def __init__(self, call_graph: CallGraph) -> None:
        self.call_graph = call_graph
        self.tasks = call_graph.tasks
        self.origins = call_graph.origins

    def catches(
        self, node: ast.AST, kind: Kind, arguments: Arguments, depth: int = 0
    ) -> Iterator[Catch]:
        """Yield what would catch an exception raised at `node`, innermost first."""
        for gather in gathers_around(self.call_graph.uses, node) if kind is RETRY else ():
            yield Catch(gather, {Outcome.SWALLOWED: gather})
        for block, child in syntax.enclosing(node):
            if isinstance(block, Try):
                if child in block.body:
                    yield from self._except_clause(block, kind, arguments)
                if child not in block.finalbody:
                    for jump in Branches(block.finalbody, lambda test: None).jumps[:1]:
                        yield Catch(jump, {Outcome.SWALLOWED: jump})
            elif isinstance(block, With) and depth < MAX_HELPER_DEPTH:
                entered = block.items
                if isinstance(child, ast.withitem):
                    entered = entered[: entered.index(child)]
                for item in reversed(entered):
                    yield from self._context_manager(item.context_expr, kind, arguments, depth)

    def matches(self, classes: ast.AST, kind: Kind, arguments: Arguments) -> bool:
        return not kind.isdisjoint(classes_named(self.origins, classes, arguments))

    def replacements(self, catch: Catch) -> list[ExceptionClass]:
        """Return the classes that a handler raises in place of the exception."""
        match catch.outcomes.get(Outcome.REPLACED):
            case ast.Raise(exc=ast.Call(func=raised) | (ast.expr() as raised)):
                return classes_named(self.origins, raised, {})
        return []

    def _except_clause(self, block: Try, kind: Kind, arguments: Arguments) -> Iterator[Catch]:
        for clause in block.handlers:
            if clause.type is None or self.matches(clause.type, kind, arguments):
                reader = _HandlerReader(self, kind, {clause}, arguments)
                if reader.may_return(clause.body):
                    outcome = Outcome.RERAISED if reader.raises_after(clause) else Outcome.SWALLOWED
                    reader.outcomes[outcome] = clause
                yield Catch(clause, reader.outcomes, reader.inspected)
                return

    def _context_manager(
        self, manager: ast.expr, kind: Kind, arguments: Arguments, depth: int
    ) -> Iterator[Catch]:
        if kind is RETRY and wraps_in_a_group(self.call_graph.uses, manager):
            yield Catch(manager, {Outcome.REPLACED: manager})
        wrapper = self.call_graph.context_wrapper(manager)
        for point in wrapper.points:
            yield from self.catches(point, kind, wrapper.arguments, depth + 1)
        for call in self.origins.calls_behind(manager):
            if self.origins.external_names(call.func) & {"contextlib.suppress", "suppress"}:
                swallows = any(self.matches(listed, kind, arguments) for listed in call.args)
            else:
                name = "__aexit__" if _is_awaited(manager) else "__exit__"
                exits = self.origins.methods(call, name)
                swallows = any(self._exit_swallows(call, method, kind) for method in exits)
            if swallows:
                yield Catch(manager, {Outcome.SWALLOWED: manager})

    def _exit_swallows(self, manager: ast.Call, method: Def, kind: Kind) -> bool:
        caught = set[ast.AST](syntax.positional_parameters(method)[1:3])
        reader = _HandlerReader(self, kind, caught, self.call_graph.constructor_arguments(manager))
        jumps = Branches(method.body, reader.decide).jumps
        answers = [jump.value for jump in jumps if isinstance(jump, ast.Return) and jump.value]
        return any(truth(answer, reader.decide) for answer in answers) and not reader.inspected


def _is_awaited(manager: ast.expr) -> bool:
    return isinstance(syntax.statement_of(manager), ast.AsyncWith)


class _HandlerReader:
    """Works out a handler's outcomes. `caught` holds the names that are bound to the exception."""

    def __init__(
        self, flow: Flow, kind: Kind, caught: set[ast.AST], arguments: Arguments, depth: int = 0
    ) -> None:
        self.flow = flow
        self.kind = kind
        self.caught = caught
        self.arguments = arguments
        self.depth = depth
        self.outcomes: dict[Outcome, ast.AST] = {}
        self.inspected = False

    def may_return(self, block: Sequence[ast.stmt]) -> bool:
        """Whether control may reach the end of the block, or jump out of it."""
        branches = Branches(block, self.decide, self._always_raises)
        subjects = [s.subject for s in branches.reached if isinstance(s, ast.Match)]
        self.inspected |= any(map(self._depends_on_caught, subjects))
        return branches.completes or bool(branches.jumps)

    def raises_after(self, clause: ast.ExceptHandler) -> bool:
        """Whether the handler saves the exception in a variable that is raised further down."""
        return any(
            isinstance(node, ast.Raise)
            and node.exc is not None
            and node.lineno > (clause.end_lineno or 0)
            and syntax.last_name(node.exc) != clause.name
            and self.is_caught(node.exc)
            for node in syntax.executed(syntax.body_around(clause))
        )

    def is_caught(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Attribute(value, "with_traceback")):
                return self.is_caught(value)
            case ast.Subscript(ast.Attribute(group, "exceptions")):
                return self.is_caught(group)
            case ast.Name():
                copied = (v for v in syntax.assigned_values(node) if isinstance(v, ast.Name))
                return any(self.caught.intersection(syntax.bindings_of(n)) for n in [node, *copied])
        return False

    def decide(self, test: ast.expr) -> bool | None:
        match test:
            case ast.Name() if self.is_caught(test):
                return True
            case ast.Call(ast.Name("isinstance" | "issubclass"), [value, classes]) if (
                self.is_caught(value)
            ):
                if self.flow.matches(classes, self.kind, self.arguments):
                    return True
                # The exception may be of a subclass that its kind does not list.
                self.inspected |= "Retry" not in self.kind
                return False if "Retry" in self.kind else None
            case ast.Compare(value, [op], [ast.Constant(None)]) if self.is_caught(value):
                return isinstance(op, ast.IsNot | ast.NotEq)
        if self.caught and not self.inspected:
            self.inspected = self._depends_on_caught(test)
        return None

    def _depends_on_caught(self, test: ast.expr) -> bool:
        names = [node for node in ast.walk(test) if isinstance(node, ast.Name)]
        sources = [value for name in names for value in syntax.assigned_values(name)]
        return any(self.is_caught(n) for source in [test, *sources] for n in ast.walk(source))

    def _always_raises(self, statement: ast.stmt) -> bool:
        """Whether a call in the statement always raises. Records the statement's outcomes."""
        raises = any(map(self._call_raises, syntax.calls_in([statement])))
        if isinstance(statement, ast.Raise) and not raises:
            same = statement.exc is None or self.is_caught(statement.exc)
            self.outcomes.setdefault(Outcome.RERAISED if same else Outcome.REPLACED, statement)
        return raises

    def _call_raises(self, call: ast.Call) -> bool:
        if self.flow.tasks.is_retry(call):
            self.outcomes.setdefault(Outcome.RETRIED, call)
            return raises_retry(call)
        if self.flow.origins.external_names(call.func) & _RERAISERS:
            self.outcomes.setdefault(Outcome.RERAISED, call)
            return True
        if self.depth < MAX_HELPER_DEPTH and (helpers := self.flow.origins.helpers(call)):
            bound = syntax.bind(helpers[0], call)
            caught = set[ast.AST](p for p, argument in bound.items() if self.is_caught(argument))
            inner = _HandlerReader(self.flow, self.kind, caught, bound, self.depth + 1)
            returns = inner.may_return(helpers[0].body)
            self.inspected |= inner.inspected
            for outcome, where in inner.outcomes.items():
                # A helper's own checks and handlers are not about this exception.
                if (
                    outcome is Outcome.RETRIED
                    or not returns
                    or (caught and outcome is Outcome.RERAISED)
                ):
                    self.outcomes.setdefault(outcome, where)
            return not returns
        return False
