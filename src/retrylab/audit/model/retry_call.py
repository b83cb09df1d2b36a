"""Work out what a call of retry() does, from its arguments."""

import ast
from collections.abc import Iterator

from ..source import syntax
from .tasks import Tasks
from .values import Type, Values

PARAMETERS = ["args", "kwargs", "exc", "throw", "eta", "countdown", "max_retries"]
# What retry() hands on to apply_async(), the message and the producer, with a real effect.
_OPTIONS = """
    add_to_parent argsrepr chain chord compression confirm_timeout connection content_encoding
    content_type correlation_id declare delivery_mode exchange exchange_type expiration expires
    group_id group_index headers ignore_result immediate kwargsrepr link link_error mandatory
    parent_id priority producer publisher queue reply_to result_cls retry retry_policy root_id
    route_name router routing_key serializer shadow soft_time_limit stamped_headers task_id
    time_limit MessageGroupId MessageDeduplicationId
"""
VALID = {*PARAMETERS, *_OPTIONS.split()}
_REFUSED = {
    "countdown": {Type.TEXT, Type.TIMEDELTA, Type.DATETIME, Type.EXCEPTION},
    "eta": {Type.NUMBER, Type.TIMEDELTA},
    "max_retries": {Type.TEXT},
    "exc": {Type.TEXT},
}
NOT_JSON = {Type.EXCEPTION, Type.TIMEDELTA}


def raises_retry(retry: ast.Call) -> bool:
    throws = not syntax.is_constant(syntax.keyword(retry, "throw"), False)
    return throws or isinstance(syntax.parent(retry), ast.Raise)


def new_args(retry: ast.Call) -> ast.expr | None:
    return retry.args[0] if retry.args else syntax.keyword(retry, "args")


class RetryCalls:
    def __init__(self, tasks: Tasks, values: Values) -> None:
        self.tasks = tasks
        self.values = values
        self.origins = tasks.origins

    def keywords(self, retry: ast.Call) -> dict[str, ast.expr]:
        """Return a call's keywords, or none if it calls an override with its own signature."""
        if self.origins.functions(retry.func):
            return {}
        written = {given.arg for given in retry.keywords}
        changed = {
            key for given in retry.keywords if not given.arg for key in _changed(given.value)
        }
        return {
            name: value
            for name, value in self.tasks.keywords(retry).items()
            if name in written or changed.isdisjoint({name, None})
        }

    def unknown(self, retry: ast.Call) -> dict[str, ast.expr]:
        return {name: value for name, value in self.keywords(retry).items() if name not in VALID}

    def wrongly_typed(self, retry: ast.Call) -> Iterator[tuple[str, ast.expr, Type]]:
        for name, value in self.keywords(retry).items():
            held = self.values.type_of(value) if name in _REFUSED else None
            if held and held in _REFUSED[name] and not _is_empty(value):
                yield name, value, held

    def misplaced_as_args(self, retry: ast.Call) -> Type | None:
        """Return the type given as `args`, if that cannot be the task's arguments."""
        args = new_args(retry)
        if args is None or _is_empty(args) or self.origins.functions(retry.func):
            return None
        possible = self.values.possible(args)
        if Type.SEQUENCE in possible:
            return None
        if isinstance(args, ast.Constant) and isinstance(args.value, str) and len(args.value) == 1:
            return None  # one character is one argument
        if known := next(filter(None, possible), None):
            return known
        return Type.NUMBER if self._reads_as_a_delay(args, bool(retry.args)) else None

    def queues(self, retry: ast.Call) -> bool:
        """Whether the call gets as far as sending a message."""
        unknown = self.unknown(retry)
        return not (
            self.misplaced_as_args(retry)
            or any(name != "exc" for name, _, _ in self.wrongly_typed(retry))
            or "retries" in unknown
            or any(self.values.type_of(value) in NOT_JSON for value in unknown.values())
        )

    def _reads_as_a_delay(self, node: ast.expr, unnamed: bool) -> bool:
        for value in self.values.uses.values(node):
            match value:
                case ast.BinOp(left, ast.Add() | ast.Mult(), right):
                    if Type.NUMBER in self.values.possible(left) + self.values.possible(right):
                        return True
                case ast.BinOp() | ast.Call(ast.Name("min" | "max"), [_, _]):
                    return True
                case ast.Attribute(owner, attr) if unnamed and attr != "args":
                    if self.values.type_of(owner) is Type.EXCEPTION:  # as in `err.retry_after`
                        return True
        return False


def _changed(options: ast.expr) -> Iterator[object]:
    """Yield the keys that are removed from a dict or reassigned. None stands for any key."""
    if not isinstance(options, ast.Name):
        return
    for read in [r for binding in syntax.bindings_of(options) for r in syntax.reads_of(binding)]:
        keys: list[ast.expr | None] = []
        match use := syntax.parent(read), syntax.call_of(use or read):
            case ast.Subscript(_, key, ast.Store() | ast.Del()), _:
                keys = [key]
            case ast.Attribute(attr="pop"), ast.Call(_, [key, *_]):
                keys = [key]
            case ast.Attribute(attr="update"), ast.Call(_, tables, keywords):
                keys = [key for t in tables if isinstance(t, ast.Dict) for key in t.keys]
                yield from (given.arg for given in keywords if given.arg)
        yield from (key.value if isinstance(key, ast.Constant) else None for key in keys)


def _is_empty(value: ast.expr) -> bool:
    """Whether it is 0, "" or None, which Celery treats as an omitted argument."""
    return isinstance(value, ast.Constant) and not value.value
