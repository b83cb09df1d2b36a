"""Decide whether other code could set a task's options or retry it. Unreadable code could."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import partial

from ..prefilter import Hint
from ..reachable import reachable
from ..source import syntax
from ..source.syntax import Def, Function
from .call_graph import CallGraph, no_obstacle
from .memo import Memo
from .origins import Origin

_RETRYING = {"retry", "max_retries", "default_retry_delay"}
_SENDING = {"apply_async", "delay"}  # these run in the caller
_ONLY_LOOKING = {"super", "isinstance", "type"}
_HARMLESS_PACKAGES = sys.stdlib_module_names | {"celery", "django", "object", "staticmethod"}


class IndirectUses:
    def __init__(self, call_graph: CallGraph) -> None:
        self.call_graph = call_graph
        self.tasks = call_graph.tasks
        self.origins = call_graph.origins
        self.project = call_graph.origins.project
        self._retried_from: Memo[str, Function] = Memo(self._tasks_retried_from)
        self._words: Memo[ast.AST, str] = Memo(_words_in)

    def may_set_options(self, task: Def) -> bool:
        """Whether anything but the task's decorator may set its retry options."""
        if self.project.files_near(Hint.HANDLES_OPTIONS, syntax.module_of(task).path):
            return True
        for maker in self.tasks.declarations(task):
            if not self.tasks.makers(syntax.callee_of(maker)):
                return True  # known for a task only by its options
            for given in maker.keywords if isinstance(maker, ast.Call) else []:
                if given.arg is None and not all(map(_is_plain, self.origins.of(given.value))):
                    return True
        wrappers = [w for w in self._decorators(task) if isinstance(w, ast.AST)]
        if any({"autoretry_for", "base"}.intersection(self._words(w)) for w in wrappers):
            return True
        return not all(map(_is_readable, self._lineage(task)))

    def may_retry(self, task: Def) -> bool:
        """Whether anything may retry the task, or read its max_retries or default_retry_delay."""
        classes = [cls for cls in self._lineage(task) if isinstance(cls, ast.ClassDef)]
        around = [d for d in self._decorators(task) if not self.tasks.is_task_decorator(d)]
        methods = [m for c in classes for m in c.body if isinstance(m, Def)]
        holders: list[ast.AST | None] = [task]
        holders += [syntax.self_parameter(m) for m in methods if m.name not in _SENDING]
        if self.tasks.is_bound(task):
            holders.append(syntax.first_parameter(task))
            nodes = [node for d in around if isinstance(d, ast.AST) for node in ast.walk(d)]
            around += [f for n in nodes if isinstance(n, ast.Call) for f in self.origins.helpers(n)]
        handed = reachable(filter(None, holders), self._passed_to)
        near = partial(self.project.files_near, path=syntax.module_of(task).path)
        return (
            any(map(self._mentions_retries, [*task.body, *classes, *around]))
            or not all(map(_is_readable, around))
            or any(self._may_retry_through(holder) for holder in handed if holder not in holders)
            or self._is_retried_by_name(task)
            or any(task in self._retried_from(path) for path in near(Hint.CURRENT_TASK))
            or any(map(self._retries_on_a_signal, near(Hint.TASK_SIGNAL)))
        )

    def _mentions_retries(self, code: Origin) -> bool:
        return isinstance(code, ast.AST) and not _RETRYING.isdisjoint(self._words(code))

    def _may_retry_through(self, holder: ast.AST) -> bool:
        return not isinstance(holder, ast.arg) or self._mentions_retries(syntax.owner_of(holder))

    def _decorators(self, task: Def) -> list[Origin]:
        return self.origins.of_all(map(syntax.callee_of, task.decorator_list))

    def _lineage(self, task: Def) -> list[Origin]:
        found: list[Origin] = []
        for base in self.tasks.bases(task):
            found += self.origins.lineage(base) if isinstance(base, ast.ClassDef) else [base]
        return found

    def _passed_to(self, holder: ast.AST) -> Iterator[ast.AST]:
        """Yield each parameter that the task is passed to, or the use if it cannot be followed."""
        for use in syntax.reads_of(holder):
            is_own_use = isinstance(syntax.parent(use), ast.Attribute) or syntax.call_of(use)
            call = syntax.call_given(use)
            if is_own_use or not syntax.function_of(use):
                continue
            if not call:
                yield use
            elif syntax.last_name(call) not in _ONLY_LOOKING:
                for callee in self.origins.of(call.func):
                    bound = syntax.bind(callee, call) if isinstance(callee, Def) else {}
                    yield next((p for p, given in bound.items() if given is use), use)

    def _is_retried_by_name(self, task: Def) -> bool:
        texts = ((self.project.text(path), name) for path, name in self.tasks.uses.places(task))
        return any(
            f"{name}.{word}" in text and re.search(rf"\b{name}\.{word}\b", text)
            for text, name in texts
            for word in _RETRYING
        )

    def _retries_on_a_signal(self, path: str) -> bool:
        """Whether a receiver, or a helper that it calls, may retry whichever task is the sender."""
        receivers: list[Function] = []
        for connect in self.project.module(path).mentions.get("connect", []):
            call = syntax.call_of(connect)
            decorated = syntax.parent(call or connect)
            given = [decorated] if isinstance(decorated, Def) else call.args if call else []
            receivers += [f for node in given for f in self.origins.functions(node)]
        calls = [call for f in receivers if isinstance(f, Def) for call in syntax.body_calls(f)]
        helpers = [helper for call in calls for helper in self.origins.functions(call.func)]
        return any("retry" in self._words(function) for function in receivers + helpers)

    def _tasks_retried_from(self, path: str) -> Iterator[Function]:
        for retry in self.tasks.retries_in(self.project.module(path)):
            yield from (r.task for r in self.call_graph.outward(retry, no_obstacle) if r.task)


def _words_in(definition: ast.AST) -> Iterator[str]:
    """Yield a definition's attribute names and strings, since getattr() can use either."""
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _is_readable(origin: Origin) -> bool:
    if isinstance(origin, str):
        return origin == "?.Task" or origin.partition(".")[0] in _HARMLESS_PACKAGES
    return isinstance(origin, Function | ast.ClassDef)


def _is_plain(options: Origin) -> bool:
    """Whether `**options` is a literal dict, or a parameter that was checked at its caller."""
    if isinstance(options, ast.Call):
        return syntax.last_name(options) == "dict" and all(k.arg for k in options.keywords)
    return isinstance(options, ast.arg) or (isinstance(options, ast.Dict) and all(options.keys))
