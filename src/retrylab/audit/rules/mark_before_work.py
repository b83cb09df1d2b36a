"""A dedupe mark that makes the task's own retry skip itself."""

import ast
from collections.abc import Iterator

from ..model import Model
from ..model.call_graph import CallStack, no_obstacle
from ..model.marks import Mark, Marks
from ..model.retry_call import new_args
from ..model.work import work_in
from ..source import syntax
from ..source.syntax import Def, Function, Try
from .rule import Fault, Rule, call_path

DEFAULT_RETRY_DELAY = 180
_MESSAGE = (
    "The retry finds the mark that this attempt set, takes itself for a duplicate and skips the "
    "work, which is never done."
)
_REPAIR = "Set the mark after the work, clear it before retrying, or let it hold the task's id."


def check(model: Model) -> Iterator[Fault]:
    marks = model.marks
    for retry in model.queuing_retries:
        if _changes_arguments(retry):
            continue  # new arguments may make a new key
        routes = list(model.call_graph.outward(retry, no_obstacle))
        tasks = [route.task for route in routes if route.task]
        for route in routes:
            for mark in _marks_that_skip(marks, route.stack):
                delay = syntax.keyword(retry, "countdown") or syntax.keyword(retry, "eta")
                if _outlives(model, mark, delay, tasks):
                    notes = [(mark.setter, "the mark is set here")]
                    path = call_path(route.stack, "retries") if len(route.stack) > 1 else []
                    yield Fault(retry, _MESSAGE, _REPAIR, [*notes, *path])
    for task, option in model.autoretry_tasks:
        # A mark that comes before all the work takes at most a check and a write.
        for work in work_in(task.body)[1:3]:
            for mark in _marks_that_skip(marks, (work,)):
                is_first = [work] == marks.work_in(task.body, mark)[:1]
                if is_first and _outlives(model, mark, _automatic_delay(model, task), [task]):
                    yield Fault(option, _MESSAGE, _REPAIR, [(mark.setter, "the mark is set here")])


def _automatic_delay(model: Model, task: Def) -> ast.AST | None:
    backoff, given = (model.tasks.option(task, name) for name in ("retry_backoff", "retry_kwargs"))
    if backoff and model.origins.number(backoff) != 0:
        return backoff
    return model.tasks.entries(given).get("countdown") if given else None


def _changes_arguments(retry: ast.Call) -> bool:
    args, function = new_args(retry), syntax.function_of(retry)
    if function and isinstance(args, ast.List | ast.Tuple):
        own = [parameter.arg for parameter in syntax.positional_parameters(function)]
        if list(map(ast.unparse, args.elts)) in (own, own[1:]):
            args = None
    return bool(args or retry.args[1:] or syntax.keyword(retry, "kwargs"))


def _marks_that_skip(marks: Marks, stack: CallStack) -> Iterator[Mark]:
    """Yield the marks that are still set at the end of the stack, and make a retry skip it."""
    point = stack[-1]
    function = syntax.function_of(point)
    if not isinstance(function, Def):
        return
    for mark in marks.set_before(point, function):
        statement = _statement_to_reach(point, mark, marks)
        if (
            _has_run_by(mark.site, point, mark, marks)
            and statement in marks.reached(mark, marked=False)
            and statement not in marks.reached(mark, marked=True)
            and not any(_is_cleared_at(step, mark, marks) for step in stack)
        ):
            yield mark


def _statement_to_reach(point: ast.AST, mark: Mark, marks: Marks) -> ast.stmt:
    """Return the statement that a retry must reach: the work that failed, or else `point`."""
    for work in _failed_work(point, mark.site, mark, marks):
        if _runs_before(mark.site, work):
            return syntax.statement_of(work)
    return syntax.statement_of(point)


def _failed_work(point: ast.AST, call: ast.Call, mark: Mark, marks: Marks) -> Iterator[ast.Call]:
    """Yield the work of each `try` that makes the call, and that has `point` in a handler."""
    for block, child in syntax.enclosing(point):
        if isinstance(block, Try) and child in block.handlers:
            tried = block.body if call in syntax.calls_in(block.body) else []
            yield from marks.work_in(tried, mark)


def _has_run_by(call: ast.Call, point: ast.AST, mark: Mark, marks: Marks) -> bool:
    """Whether a call has surely run by `point`. In a `try`, earlier work may have raised."""
    failed = _failed_work(point, call, mark, marks)
    return _runs_before(call, point) and not any(syntax.precedes(work, call) for work in failed)


def _is_cleared_at(step: ast.AST, mark: Mark, marks: Marks) -> bool:
    calls = syntax.calls_in(syntax.body_around(step))
    if syntax.function_of(step) is mark.function:
        calls = [call for call in calls if _runs_before(mark.site, call)]
    calls = [call for call in calls if _has_run_by(call, step, mark, marks)]
    handlers = [b for b, _ in syntax.enclosing(step) if isinstance(b, ast.ExceptHandler)]
    if any(c in calls and marks.may_clear_unseen(c, mark) for c in syntax.calls_in(handlers[:1])):
        return True
    for block, child in syntax.enclosing(step):  # or as the exception leaves
        if isinstance(block, Try):
            calls += syntax.calls_in(block.finalbody)
            calls += syntax.calls_in(block.handlers if child in block.body else [])
    return any(marks.clears(call, mark) for call in calls)


def _runs_before(first: ast.AST, second: ast.AST) -> bool:
    """Whether one run of the function can pass through both, in this order."""
    if not syntax.precedes(first, second):
        return False
    for block, child in syntax.enclosing(first):
        suites = [getattr(block, name, None) for name in ("body", "orelse")]
        suite = next((s for s in suites if isinstance(s, list) and child in s), [])
        if not syntax.contains(block, second):
            if suite and isinstance(suite[-1], ast.Return | ast.Raise | ast.Continue):
                return False
        elif any(syntax.contains(statement, second) for statement in suite):
            return True
        elif isinstance(block, Try) and any(syntax.contains(h, second) for h in block.handlers):
            return suite is block.body
        else:
            return not (suite and isinstance(block, ast.If))
    return True


def _outlives(model: Model, mark: Mark, countdown: ast.AST | None, tasks: list[Function]) -> bool:
    """Whether the mark is still there when the retry of one of these tasks starts."""
    if tasks and all(map(model.marks.cleared_by_base, tasks)):
        return False
    given = countdown or model.tasks.option(mark.function, "default_retry_delay")
    delay = model.origins.number(given) if given else DEFAULT_RETRY_DELAY
    # A delay that is worked out at run time is taken to be under an hour.
    return model.marks.lifetime(mark) > (3599 if delay is None else delay)


RULE = Rule("mark-before-work", "The dedupe mark", "08-dedupe-mark.ipynb", check)
