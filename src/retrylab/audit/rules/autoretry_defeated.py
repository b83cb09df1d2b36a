"""A handler that keeps the exceptions of autoretry_for from leaving the task's main work."""

import ast
from collections.abc import Iterator

from ..model import Model
from ..model.exceptions import BROAD, Kind, classes_named, kind_of, short_name
from ..model.flow import MAX_HELPER_DEPTH, Catch, Outcome
from ..model.work import source_of, work_in
from ..source import syntax
from ..source.syntax import Arguments, Def, Loop, Try, With
from .rule import Fault, Rule, describe


def check(model: Model) -> Iterator[Fault]:
    for task, option in model.autoretry_tasks:
        listed = classes_named(model.origins, option, {})
        for cls in listed:
            search = _Search(model, kind_of(model.origins, cls), frozenset(listed))
            for handler, work in search.defeats(task):
                yield Fault(
                    handler,
                    f"{describe(handler)} keeps {short_name(cls)} from leaving {task.name}, so "
                    "autoretry_for never sees it and the failed work is not retried.",
                    f"Let the listed exceptions through: {_repair(handler)}.",
                    [(option, "autoretry_for is set here"), (work, "this work is never retried")],
                )


def _repair(handler: ast.AST) -> str:
    if isinstance(handler, ast.ExceptHandler):
        return "make a bare `raise` the only way out of the handler"
    if isinstance(handler, ast.stmt):
        return "move this statement out of `finally`"
    return "do the work outside the `with` block"


class _Search:
    def __init__(self, model: Model, kind: Kind, listed: Kind) -> None:
        self.model = model
        self.kind = kind
        self.listed = listed

    def defeats(self, function: Def, depth: int = 0) -> Iterator[tuple[ast.AST, ast.Call]]:
        """Yield each handler around most of a function's work, with the first call it covers."""
        work = work_in(function.body)
        handlers = {call: self._handler_of(call, function) for call in work}
        for handler in dict.fromkeys(filter(None, handlers.values())):
            covered = [call for call in work if handlers[call] is handler]
            if self._outweighs(handler, covered, [call for call in work if call not in covered]):
                yield handler, covered[0]
        is_delegated = len(work) == 1 and not (handlers[work[0]] or _in_loop(work[0]))
        if is_delegated and depth < MAX_HELPER_DEPTH:
            for helper in self.model.origins.helpers(work[0]):
                yield from self.defeats(helper, depth + 1)

    def _outweighs(self, handler: ast.AST, covered: list[ast.Call], rest: list[ast.Call]) -> bool:
        if _tries_again(handler, covered):
            return False
        # A handler that ends the task also gives up the work after it. Decoding a response that
        # has already arrived raises no error that is worth a retry.
        only_decodes = all(syntax.last_name(call) == "json" for call in covered)
        given_up = [call for call in rest if _skipped_by(handler, call) and not only_decodes]
        lead = len(set(map(syntax.statement_of, covered + given_up)))
        counted = set()
        for call in rest:
            statement = syntax.statement_of(call)
            if _skipped_by(handler, call) or _is_repeated_on_failure(call, handler):
                continue
            if lead > 0 and statement not in counted and not self._only_prepares(call):
                counted.add(statement)
                lead -= _weight(statement)
        return lead > 0

    def _only_prepares(self, call: ast.Call) -> bool:
        """Whether a call only creates an object, or runs no work."""
        if not call.args and source_of(call).rpartition(".")[2][:1].isupper():
            return True  # a library's client, which has not been told where to connect
        callees = self.model.origins.of(call.func)
        return bool(callees) and all(
            isinstance(f, ast.ClassDef) or (isinstance(f, Def) and not work_in(f.body))
            for f in callees
        )

    def _handler_of(self, work: ast.Call, function: Def) -> ast.AST | None:
        places: list[tuple[ast.AST, Arguments]] = [(work, {})]
        for wrapper in self.model.call_graph.wrappers_around(function):
            places += [(point, wrapper.arguments) for point in wrapper.points]
        for place, arguments in places:
            for catch in self.model.flow.catches(place, self.kind, arguments):
                if Outcome.RETRIED in catch.outcomes:
                    return None
                if self._stops(catch) and not _in_loop(catch.node):  # in a loop, it is one item's
                    return catch.node
        return None

    def _stops(self, catch: Catch) -> bool:
        if Outcome.RERAISED in catch.outcomes:
            return False
        if Outcome.REPLACED not in catch.outcomes:
            return Outcome.SWALLOWED in catch.outcomes
        # Turning one named error into a final one is a decision; a broad handler is not.
        caught = getattr(catch.node, "type", None)
        is_broad = caught is None or self.model.flow.matches(caught, BROAD, {})
        kinds = [kind_of(self.model.origins, cls) for cls in self.model.flow.replacements(catch)]
        return is_broad and bool(kinds) and all(map(self.listed.isdisjoint, kinds))


def _weight(statement: ast.stmt) -> int:
    """Return how many guarded statements this unguarded one outweighs."""
    if isinstance(statement, With):
        return 0
    return 1 if isinstance(statement, ast.If) else 2


def _is_repeated_on_failure(call: ast.Call, handler: ast.AST) -> bool:
    """Whether the handler or `finally` makes the same call, as with `set_status(...)`."""
    block = syntax.parent(handler)
    recovery = syntax.calls_in([handler, *block.finalbody]) if isinstance(block, Try) else []
    return any(ast.unparse(other.func) == ast.unparse(call.func) for other in recovery)


def _tries_again(handler: ast.AST, covered: list[ast.Call]) -> bool:
    """Whether the handler repeats the covered calls for their result, as from a mirror."""
    kept = [s for s in getattr(handler, "body", []) if isinstance(s, ast.Return | ast.Assign)]
    repeated = set(map(syntax.last_name, syntax.calls_in([handler])))
    names = set(map(syntax.last_name, covered))
    return names <= repeated and not names.isdisjoint(map(syntax.last_name, syntax.calls_in(kept)))


def _in_loop(node: ast.AST) -> bool:
    return any(isinstance(above, Loop) for above, _ in syntax.enclosing(node))


def _skipped_by(handler: ast.AST, call: ast.Call) -> bool:
    """Whether the call only follows up on the guarded work, and does not run if that failed."""
    block = syntax.parent(handler)
    if not (isinstance(handler, ast.ExceptHandler) and isinstance(block, Try)):
        return False
    if isinstance(handler.body[-1], ast.Return | ast.Raise):
        return syntax.precedes(handler, call)
    return any(syntax.contains(statement, call) for statement in block.orelse)


RULE = Rule("autoretry-defeated", "autoretry_for", "09-autoretry.ipynb", check)
