"""Waiting on a Celery result inside a task."""

import ast
from collections.abc import Iterator

from ..model import Model
from ..model.origins import Origin
from ..model.tasks import is_celery_name
from ..prefilter import WAIT_KEYWORDS, WAITS
from ..source import syntax
from ..source.syntax import Arguments, With
from .rule import Fault, Rule, call_path

_RESULT_CLASSES = {"AsyncResult", "GroupResult", "ResultSet"}
_SENDERS = {"delay", "apply_async", "send_task"}
_CANVAS = {"chain", "chord", "group", "signature"}
_WEB_REQUEST_FIELDS = {"GET", "POST", "FILES", "META", "query_params"}
_POOL_PACKAGES = ("multiprocessing.", "billiard.", "gevent.")

_RAISES = "On the prefork pool it raises RuntimeError (Never call result.get() within a task!)."
_DEADLOCKS = "The wait holds a pool slot, and the pool deadlocks once every slot is waiting."


def check(model: Model) -> Iterator[Fault]:
    def is_harmless(node: ast.AST, arguments: Arguments) -> bool:
        return _allows_join(model, node) or _serves_web_request(model, node)

    for call in _waits(model):
        unchecked = syntax.is_constant(syntax.keyword(call, "disable_sync_subtasks"), False)
        sends = model.origins.calls_behind(getattr(call.func, "value", call))
        if unchecked and "apply" in map(syntax.last_name, sends):
            continue  # apply() has run the task in this very slot
        for route in model.call_graph.outward(call, is_harmless):
            if route.task:
                yield Fault(
                    call,
                    f"{syntax.last_name(call)}() waits for a result inside the task "
                    f"{syntax.last_name(route.task)}. {_DEADLOCKS if unchecked else _RAISES}",
                    "Make the rest of the work a task of its own, joined by a chain or a chord.",
                    call_path(route.stack, "waits here") if len(route.stack) > 1 else [],
                )
                break


def _waits(model: Model) -> Iterator[ast.Call]:
    for mention in (m for name in WAITS for m in model.module.mentions.get(name, [])):
        call = syntax.call_of(mention)
        if not (call and isinstance(mention, ast.Attribute) and _has_wait_arguments(call)):
            continue
        # `d.get(key)` is too common to search for the callers of each.
        is_common = call.args and not isinstance(call.args[0], ast.Constant)
        if is_common and not _is_sent_here(mention.value):
            continue
        if any(_is_result(model, value) for value in model.uses.values(mention.value)):
            yield call


def _has_wait_arguments(call: ast.Call) -> bool:
    """Whether the arguments fit a result's get(), unlike `d.get("key")` or `get(pk=1)`."""
    match call.args:
        case []:
            return not call.keywords or any(k.arg in WAIT_KEYWORDS for k in call.keywords)
        case [ast.Constant(value), *_]:
            return not isinstance(value, str | bytes)
    return len(call.args) == 1


def _is_sent_here(receiver: ast.expr) -> bool:
    values = syntax.assigned_values(receiver) if isinstance(receiver, ast.Name) else [receiver]
    return any(isinstance(v, ast.Call) and syntax.last_name(v) in _SENDERS for v in values)


def _is_result(model: Model, value: Origin) -> bool:
    if isinstance(value, ast.arg):
        return any(is_celery_name(name, _RESULT_CLASSES) for name in model.origins.annotated(value))
    if not isinstance(value, ast.Call):
        return False
    if any(is_celery_name(name, _RESULT_CLASSES) for name in model.origins.of(value.func)):
        return True
    if isinstance(value.func, ast.Attribute) and not model.origins.functions(value.func):
        receivers = model.origins.of(value.func.value)
        if value.func.attr == "apply":
            return any(_is_signature(model, r) or model.tasks.is_a_task(r) for r in receivers)
        if value.func.attr in _SENDERS | _RESULT_CLASSES:
            return not _is_for_a_pool(model, value, receivers)
    return any(_is_signature(model, callee) for callee in model.origins.of(value.func))


def _is_signature(model: Model, value: Origin) -> bool:
    match value:
        case ast.Call(ast.Attribute(attr="s" | "si")):
            return True
        case ast.Call():
            return any(is_celery_name(name, _CANVAS) for name in model.origins.of(value.func))
        case ast.BinOp(op=ast.BitOr()):
            return isinstance(value.right, ast.Call) and _is_signature(model, value.right)
    return False


def _is_for_a_pool(model: Model, send: ast.Call, receivers: list[Origin]) -> bool:
    """Whether the call is the apply_async() of a multiprocessing or gevent pool."""
    if syntax.last_name(send) == "apply_async" and any(map(model.origins.functions, send.args[:1])):
        return True
    makers = (r.func for r in receivers if isinstance(r, ast.Call))
    return any(
        n.startswith(_POOL_PACKAGES) for m in makers for n in model.origins.external_names(m)
    )


def _allows_join(model: Model, node: ast.AST) -> bool:
    blocks = [block for block, _ in syntax.enclosing(node) if isinstance(block, With)]
    managers = [item.context_expr for block in blocks for item in block.items]
    managers += getattr(syntax.function_of(node), "decorator_list", [])
    callees = model.origins.of_all(map(syntax.callee_of, managers))
    return any(is_celery_name(callee, {"allow_join_result"}) for callee in callees)


def _serves_web_request(model: Model, node: ast.AST) -> bool:
    """Whether the node is in a web view.

    No task calls a view, so its callers, often half a project, need not be parsed.
    """
    function = syntax.function_of(node)
    reads = (n for n in syntax.executed(syntax.body_around(node)) if isinstance(n, ast.Attribute))
    owners = [read.value for read in reads if read.attr in _WEB_REQUEST_FIELDS]
    if not function or not owners or model.tasks.is_task(function):
        return False
    given = set(function.args.args) - {syntax.self_parameter(function)}
    origins = model.origins.of_all(owners)
    return any(origin in given or getattr(origin, "attr", "") == "request" for origin in origins)


RULE = Rule("get-in-task", "Where not to call get()", "03-where-not-to-get.ipynb", check)
