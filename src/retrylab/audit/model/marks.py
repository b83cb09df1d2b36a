"""Find dedupe marks in Redis or a cache, and how a function behaves once its mark is set."""

import ast
import math
import operator
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..reachable import reachable
from ..source import syntax
from ..source.syntax import Def, Function
from .branches import Branches, Decide, truth
from .tasks import Tasks
from .work import is_incidental, is_query, source_of, work_in

_SETTERS = {"sadd", "set", "setex", "setnx", "hset", "hsetnx", "add"}
_CHECKS = {"sismember", "exists", "hexists", "get", "hget", "has_key"}
_CLEARS = {"srem", "smove", "delete", "unlink", "hdel", "getdel", "expire"}
_CLEARS_MANY = {"delete_many", "delete_pattern"}
_RETRY_HOOKS = ("retry", "on_retry", "__call__")
# Where an expiry is given: by position, or by a keyword in some unit. A time of day counts as 0.
_EXPIRY_POSITION = {"expire": 1, "setex": 1, "set": 2, "add": 2}
_SECONDS_IN = {"ex": 1, "timeout": 1, "time": 1, "px": 0.001, "exat": 0, "pxat": 0}
DJANGO_CACHE_TIMEOUT = 300
_NEW_EACH_TIME = ("uuid.", "time.", "datetime.", "random.", "secrets.", "django.utils.timezone.")
_COMPARISONS = {
    ast.Eq: operator.eq, ast.Is: operator.eq, ast.NotEq: operator.ne, ast.IsNot: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


@dataclass(frozen=True)
class Mark:
    setter: ast.Call
    site: ast.Call  # in the task: the setter itself, or the call of the helper that holds it
    function: Def  # that the site lies in


class Marks:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self.origins = tasks.origins

    def set_before(self, point: ast.AST, function: Def) -> Iterator[Mark]:
        """Yield the marks that a function sets before `point`.

        Following every call would parse most of a project, so an `if` must query a store first.
        """
        asked = [
            call
            for call in _in_conditions(function)
            if syntax.precedes(call, point) and not is_incidental(call)
        ]
        inner = (c for call in asked for c in self._with_helper_calls(call))
        if not any(map(_asks_a_store, inner)):
            return
        for site in (call for call in syntax.body_calls(function) if syntax.precedes(call, point)):
            is_asked_or_told = site in asked or isinstance(syntax.parent(site), ast.Expr)
            for call in self._with_helper_calls(site) if is_asked_or_told else [site]:
                if _is_store_call(call, _SETTERS) and not self._varies(_keys(call)[0], site):
                    yield Mark(call, site, function)

    def lifetime(self, mark: Mark) -> float:
        """Return a mark's time to live in seconds, or 0 if that cannot be worked out."""
        calls = syntax.calls_in(syntax.body_around(mark.setter))
        expiries = [c for c in calls if _is_store_call(c, {"expire"}) and _has_key_of(c, mark)]
        call = expiries[-1] if expiries else mark.setter
        name = syntax.last_name(call)
        at = _EXPIRY_POSITION.get(name, len(call.args))
        given = [(k.value, _SECONDS_IN[k.arg]) for k in call.keywords if k.arg in _SECONDS_IN]
        given += [(value, 1) for value in call.args[at : at + 1]]
        for value, seconds in given:
            if not syntax.is_constant(value, None):
                return (self.origins.number(value) or 0) * seconds
        return DJANGO_CACHE_TIMEOUT if name == "add" and not given else math.inf

    def clears(self, call: ast.Call, mark: Mark) -> bool:
        if _is_store_call(call, _CLEARS) and mark.site is mark.setter:
            return syntax.last_name(call) != "expire" and _has_key_of(call, mark)
        return self._clears_any(call)

    def cleared_by_base(self, task: Function) -> bool:
        """Whether the task's base class clears a key between a failure and its retry."""
        classes = self.tasks.task_classes(task)
        hooks = (m for c in classes for name in _RETRY_HOOKS for m in self.origins.methods(c, name))
        return any(self._clears_any(call) for hook in hooks for call in syntax.body_calls(hook))

    def _clears_any(self, call: ast.Call) -> bool:
        return any(_is_store_call(c, _CLEARS | _CLEARS_MANY) for c in self._with_helper_calls(call))

    def may_clear_unseen(self, call: ast.Call, mark: Mark) -> bool:
        """Whether the call passes part of the mark to a function whose source is not available."""
        if not (isinstance(call.func, ast.Name) and _names(call) & _names(mark.site)):
            return False
        is_pythons = syntax.imported_as(call.func).partition(".")[0] in sys.stdlib_module_names
        return bool(self.origins.external_names(call.func)) and not is_pythons

    def work_in(self, nodes: Sequence[ast.AST], mark: Mark) -> list[ast.Call]:
        """Return the work in these nodes, without the calls that set or check the mark."""
        asking = _in_conditions(mark.function)
        return [
            call
            for call in work_in(nodes)
            if not (syntax.contains(mark.site, call) or _is_store_call(call, {"expire"}))
            and not (call in asking and self._decide(call, mark, marked=True) is not None)
        ]

    def reached(self, mark: Mark, marked: bool) -> list[ast.stmt]:
        """Return the statements that can run when the mark is set, or when it is not."""
        return Branches(mark.function.body, lambda test: self._decide(test, mark, marked)).reached

    def _decide(self, test: ast.expr, mark: Mark, marked: bool, depth: int = 0) -> bool | None:
        def inner(node: ast.expr) -> bool | None:
            if depth > 5:
                return None
            return truth(node, lambda part: self._decide(part, mark, marked, depth + 1))

        assumed = self._leads_to_mark(test, mark)
        if assumed is not None and not self._varies(test, mark.site, "id"):
            return assumed
        match test:
            case ast.Call() if test is mark.setter and _is_claim(test):
                return not marked
            case ast.Call() if _is_store_call(test, _CHECKS) and self._checks(test, mark):
                return marked
            case ast.Call(ast.Name("bool"), [value]) | ast.NamedExpr(value=value):
                return inner(value)
            case ast.Compare(left, [op], [ast.Constant(constant)]) if constant in (0, 1, None):
                value_is_true = inner(left)
                if value_is_true is not None and type(op) in _COMPARISONS:
                    return bool(_COMPARISONS[type(op)](value_is_true, bool(constant)))
            case ast.Name():
                return _latest(test, inner)
            case ast.Call():
                for helper in self._helpers(test):
                    body = Branches(helper.body, inner)
                    returns = [j.value for j in body.jumps if isinstance(j, ast.Return)]
                    answers = {inner(value) if value else False for value in returns}
                    answers |= {False} if body.completes else set()
                    return answers.pop() if len(answers) == 1 else None
        return None

    def _leads_to_mark(self, test: ast.expr, mark: Mark) -> bool | None:
        """Return the value that a condition had if the mark was set, which the retry shares."""
        if syntax.contains(test, mark.site):
            return None
        value, node = True, test
        while isinstance(above := syntax.parent(node), ast.UnaryOp):
            value, node = not value, above
        if isinstance(above, ast.BoolOp) and syntax.contains(above, mark.site):
            lets_on = value == isinstance(above.op, ast.And)
            return lets_on if syntax.precedes(test, mark.site) else None
        if isinstance(above, ast.If) and any(syntax.contains(s, mark.site) for s in above.body):
            parts = [test, *self.origins.of(test)]
            calls = syntax.calls_in(part for part in parts if isinstance(part, ast.expr))
            probes = (c for call in calls for c in self._with_helper_calls(call))
            return None if any(_is_store_call(call, _CHECKS) for call in probes) else value
        return None

    def _checks(self, check: ast.Call, mark: Mark) -> bool:
        count = 2 if syntax.last_name(check) in {"sismember", "hexists", "hget"} else 1
        if syntax.function_of(check) is not syntax.function_of(mark.setter):
            count = 1  # helpers may name the member differently
        return all(map(_same_value, _keys(check)[:count], _keys(mark.setter)))

    def _varies(self, node: ast.AST, site: ast.Call, *also: str) -> bool:
        """Whether a value depends on `request.retries`, a clock or a random number."""
        for part in reachable([node], lambda part: self._inputs(part, site)):
            match part:
                case ast.Attribute(owner, attr) if attr in ("retries", *also):
                    if any(getattr(o, "attr", "") == "request" for o in self.origins.of(owner)):
                        return True
                case ast.Call(callee) if source_of(callee).startswith(_NEW_EACH_TIME):
                    return True
        return False

    def _inputs(self, node: ast.AST, site: ast.Call) -> Iterator[ast.AST]:
        yield from ast.iter_child_nodes(node)
        if isinstance(node, ast.Name):
            yield from syntax.assigned_values(node)
            yield from (each for each in syntax.bindings_of(node) if isinstance(each, ast.arg))
        elif isinstance(node, ast.arg) and not self.tasks.is_task(helper := syntax.owner_of(node)):
            calls = [site] if helper in self._helpers(site) else self.tasks.uses.calls(helper)
            yield from filter(None, (syntax.bind(helper, call).get(node) for call in calls))
        elif isinstance(node, ast.Call) and self._helpers(node):
            yield from (o for o in self.origins.of(node) if isinstance(o, ast.expr))

    def _helpers(self, call: ast.Call) -> list[Def]:
        """Return the functions that a call may run, except a database row's methods.

        Following those would mean parsing every model.
        """
        if isinstance(call.func, ast.Attribute):
            owner = call.func.value
            made = syntax.assigned_values(owner) if isinstance(owner, ast.Name) else []
            if any(map(is_query, [owner, *made])):
                return []
        return self.origins.helpers(call)

    def _with_helper_calls(self, call: ast.Call) -> list[ast.Call]:
        return [
            call,
            *(c for helper in self._helpers(call) for c in syntax.body_calls(helper)),
        ]


@syntax.cached_on_node
def _in_conditions(function: Def) -> list[ast.Call]:
    """Return the calls with arguments whose results an `if` tests."""
    tests = [node.test for node in syntax.executed(function.body) if isinstance(node, ast.If)]
    names = [node for node in syntax.executed(tests) if isinstance(node, ast.Name)]
    # An object whose attribute is tested, such as a row, is not itself the answer.
    answers = [name for name in names if not isinstance(syntax.parent(name), ast.Attribute)]
    values = [value for name in answers for value in syntax.assigned_values(name)]
    return list(filter(syntax.arguments_of, syntax.calls_in([*tests, *values])))


def _latest(name: ast.Name, decide: Decide) -> bool | None:
    """Evaluate a local name by the last value that was assigned to it."""
    earlier = [value for value in syntax.assigned_values(name) if syntax.precedes(value, name)]
    if not earlier:
        return None
    # A constant is a default or a flag, and other assignments may have run in its place.
    return None if isinstance(earlier[-1], ast.Constant) else decide(earlier[-1])


def _keys(call: ast.Call) -> list[ast.expr]:
    """Return a store call's arguments from its key on. Django says `key=`, and Redis `name=`."""
    return call.args or [given.value for given in call.keywords if given.arg in ("key", "name")]


def _has_key_of(call: ast.Call, mark: Mark) -> bool:
    return any(_same_value(key, _keys(mark.setter)[0]) for key in _keys(call))


def _same_value(first: ast.expr, second: ast.expr) -> bool:
    def spellings(node: ast.expr) -> set[str]:
        assigned = syntax.assigned_values(node) if isinstance(node, ast.Name) else []
        return set(map(ast.unparse, [node, *assigned]))

    return bool(spellings(first) & spellings(second))


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _is_store_call(call: ast.Call, methods: set[str]) -> bool:
    if not (isinstance(call.func, ast.Attribute) and call.func.attr in methods and _keys(call)):
        return False
    return call.func.attr != "add" or len(call.args + call.keywords) > 1  # a set's takes one


def _asks_a_store(call: ast.Call) -> bool:
    return _is_store_call(call, _SETTERS | _CHECKS) and not is_incidental(call)


def _is_claim(setter: ast.Call) -> bool:
    """Whether a setter returns true only to the first caller, as SETNX does."""
    name = syntax.last_name(setter)
    return name in {"sadd", "setnx", "hsetnx", "add"} or bool(syntax.keyword(setter, "nx"))
