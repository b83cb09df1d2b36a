"""Whether anything could set a task's options, or retry it. Code that cannot be read could."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import partial

from ..screen import Sign
from ..source import syntax
from ..source.syntax import Def, Function
from .flow import MAX_HELPER_DEPTH
from .memo import Memo
from .origins import Origin
from .routes import Routes, no_obstacle

_RETRYING = {"retry", "max_retries", "default_retry_delay"}
_SENDING = {"apply_async", "delay"}  # these run in the caller
_HARMLESS_PACKAGES = sys.stdlib_module_names | {"celery", "django", "object", "staticmethod"}


class OutOfSight:
    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self.tasks = routes.tasks
        self.origins = routes.origins
        self.project = routes.origins.project
        self._retried_from: Memo[str, Function] = Memo(self._tasks_retried_from)
        self._words: Memo[ast.AST, str] = Memo(_words_in)

    def may_set_options(self, task: Def) -> bool:
        if self.project.showing_near(Sign.HANDLES_OPTIONS, syntax.module_of(task).path):
            return True
        for maker in self.tasks.declarations(task):
            if not self.tasks.makers(maker.func if isinstance(maker, ast.Call) else maker):
                return True  # known for a task only by its options
            for given in maker.keywords if isinstance(maker, ast.Call) else []:
                if given.arg is None and not all(map(_is_plain, self.origins.of(given.value))):
                    return True
        wrappers = [w for w in self._decorators(task) if isinstance(w, ast.AST)]
        if any({"autoretry_for", "base"}.intersection(self._words(w)) for w in wrappers):
            return True
        return not all(map(_is_readable, self._lineage(task)))

    def may_retry(self, task: Def) -> bool:
        """Reading its max_retries or default_retry_delay counts too."""
        classes = [cls for cls in self._lineage(task) if isinstance(cls, ast.ClassDef)]
        methods = [method for cls in classes for method in cls.body if isinstance(method, Def)]
        holders = [
            syntax.self_parameter(method) for method in methods if method.name not in _SENDING
        ]
        around = [d for d in self._decorators(task) if not self.tasks.is_task_decorator(d)]
        if self.tasks.is_bound(task):
            holders.append([*syntax.positional_parameters(task), task.args.vararg][0])
            calls = [n for d in around if isinstance(d, ast.AST) for n in ast.walk(d)]
            helpers = (self.origins.functions(c.func) for c in calls if isinstance(c, ast.Call))
            around += [helper for found in helpers for helper in found]
        code = [node for node in [*task.body, *classes, *around] if isinstance(node, ast.AST)]
        near = partial(self.project.showing_near, path=syntax.module_of(task).path)
        return (
            any(_RETRYING.intersection(self._words(node)) for node in code)
            or not all(map(_is_readable, around))
            or any(self._is_handed_on(holder) for holder in [task, *holders] if holder)
            or self._is_retried_by_name(task)
            or any(task in self._retried_from(path) for path in near(Sign.CURRENT_TASK))
            or any(map(self._retries_on_a_signal, near(Sign.HEARS_OF_TASKS)))
        )

    def _decorators(self, task: Def) -> list[Origin]:
        return self.origins.of_all(
            d.func if isinstance(d, ast.Call) else d for d in task.decorator_list
        )

    def _lineage(self, task: Def) -> list[Origin]:
        found: list[Origin] = []
        for base in self.tasks.bases(task):
            found += self.origins.lineage(base) if isinstance(base, ast.ClassDef) else [base]
        return found

    def _is_handed_on(self, holder: Def | ast.arg, depth: int = 0) -> bool:
        """Whether the task object is stored, or given to code that may retry it."""
        for use in syntax.module_of(holder).mentions.get(syntax.last_name(holder), []):
            if not (isinstance(use, ast.Name) and holder in syntax.bindings_of(use)):
                continue
            user = syntax.parent(use)
            if (
                isinstance(user, ast.Attribute)
                or syntax.call_of(use)
                or not syntax.function_of(use)
            ):
                continue
            call = syntax.parent(user) if isinstance(user, ast.keyword) else user
            if not isinstance(call, ast.Call) or depth == MAX_HELPER_DEPTH:
                return True
            if not all(self._leaves_alone(f, call, use, depth) for f in self.origins.of(call.func)):
                return True
        return False

    def _leaves_alone(self, callee: Origin, call: ast.Call, task: ast.expr, depth: int) -> bool:
        if not isinstance(callee, Def):
            return _is_tasks_own(callee) or syntax.last_name(call) in {
                "super",
                "isinstance",
                "type",
            }
        parameters = [p for p, given in syntax.bind(callee, call).items() if given is task]
        return (
            bool(parameters)
            and not _RETRYING.intersection(self._words(callee))
            and not self._is_handed_on(parameters[0], depth + 1)
        )

    def _is_retried_by_name(self, task: Def) -> bool:
        named = (
            re.search(rf"\b{name}\.(?:{'|'.join(_RETRYING)})\b", self.project.text(path))
            for path, name in self.tasks.uses.places(task)
            if f"{name}." in self.project.text(path)
        )
        return any(named)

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
            yield from (r.task for r in self.routes.outward(retry, no_obstacle) if r.task)


def _words_in(definition: ast.AST) -> Iterator[str]:
    """The attributes and the strings in it, since getattr() or a dict can use either."""
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _is_tasks_own(callee: Origin) -> bool:
    """A method of Celery's, as in `Task.apply_async(self)`."""
    if isinstance(callee, ast.Attribute):
        return syntax.last_name(callee.value) == "Task"
    return isinstance(callee, str) and callee.startswith("celery.") and ".Task." in callee


def _is_readable(origin: Origin) -> bool:
    if isinstance(origin, str):
        return origin == "?.Task" or origin.partition(".")[0] in _HARMLESS_PACKAGES
    return isinstance(origin, Function | ast.ClassDef)


def _is_plain(options: Origin) -> bool:
    """A dict that is written out, or what a wrapper was given, which was read at its caller."""
    if isinstance(options, ast.Call):
        return syntax.last_name(options) == "dict" and all(k.arg for k in options.keywords)
    return isinstance(options, ast.arg) or (isinstance(options, ast.Dict) and all(options.keys))
