"""Recognise which functions are Celery tasks, and which calls are a task's retry()."""

import ast
import re
from collections.abc import Iterator

from ..source import syntax
from ..source.module import Module
from ..source.syntax import Def, Function
from .memo import Memo
from .origins import Origin, Package
from .uses import Uses

_TASK_MAKERS = {"task", "shared_task", "periodic_task"}
_CURRENT_TASK = {"current_task", "get_current_task", "current_worker_task"}
_CELERY_ONLY_OPTIONS = {
    "bind",
    "autoretry_for",
    "acks_late",
    "default_retry_delay",
    "ignore_result",
}
_CELERY_ONLY_RETRY_KEYWORDS = {"countdown", "exc", "eta", "throw"}


def _is_celerys(dotted: str) -> bool:
    return "celery" in dotted.partition(".")[0]  # its extensions too, such as celery_once


def is_celery_name(origin: Origin, names: set[str]) -> bool:
    """Whether an origin is one of Celery's `names`, or undefined, as after a star import."""
    owner, _, name = origin.rpartition(".") if isinstance(origin, str) else ("", "", "")
    return name in names and (not owner or _is_celerys(owner))


class Tasks:
    def __init__(self, uses: Uses) -> None:
        self.uses = uses
        self.origins = uses.origins
        # The expressions that carry a task's options, if this decorator makes a task.
        self.makers: Memo[ast.expr, ast.expr] = Memo(self._makers)
        self._made_by: Memo[Def, ast.expr] = Memo(self._makers_within)

    def is_task(self, function: Function) -> bool:
        return bool(self.declarations(function)) or self.is_run_method(function)

    def is_run_method(self, function: Function) -> bool:
        cls = syntax.class_of(function)
        return syntax.last_name(function) == "run" and bool(cls and self.is_task_class(cls))

    def is_task_class(self, cls: ast.ClassDef) -> bool:
        return any(_names_task_class(base) for base in self.origins.lineage(cls))

    def task_classes(self, function: Function) -> list[ast.ClassDef]:
        return [base for base in self.bases(function) if isinstance(base, ast.ClassDef)]

    def bases(self, function: Function) -> list[Origin]:
        """Return a task's base classes: that of a `run` method, or `base=`, or else the app's."""
        makers = self.declarations(function)
        bases = self.origins.of_all(self._given(function, "base"))
        if (cls := syntax.class_of(function)) and self.is_run_method(function):
            bases = [cls]
        classes = (base for base in bases if isinstance(base, ast.ClassDef))
        if (makers and not bases) or any("?.Task" in self.origins.lineage(c) for c in classes):
            bases += self.uses.apps.bases(function, makers)
        return bases

    def option(self, function: Function, name: str) -> ast.AST | None:
        """Return a task option, from the decorator or else from the task's class."""
        if given := self._given(function, name):
            return given[0]
        members = (m for cls in self.task_classes(function) for m in self.origins.member(cls, name))
        return next((member for member in members if isinstance(member, ast.AST)), None)

    def retries_in(self, module: Module) -> list[ast.Call]:
        """Return a module's calls of retry(), also through an alias like `again = self.retry`."""
        names = {"retry"}
        for mention in module.mentions.get("retry", []):
            if isinstance(assignment := syntax.parent(mention), ast.Assign):
                names.add(syntax.last_name(assignment.targets[0]))
        calls = (syntax.call_of(m) for name in sorted(names) for m in module.mentions.get(name, []))
        return [call for call in calls if call and self.is_retry(call)]

    def files_using_makers(self, module: Module) -> Iterator[str]:
        """Yield the files that may make a task with a module's own decorators or task classes."""
        text, places = self.uses.project.text, self.uses.places
        for node in module.statements_with(r"[._]task\b|Task[\w., ]*\):"):
            if isinstance(node, ast.Assign) and self.makers(node.value):
                yield from (path for path, _ in places(node.value))
            elif isinstance(node, Def) and not self.is_task(node) and self._made_by(node):
                yield from (path for path, _ in places(node))
            elif isinstance(node, ast.ClassDef) and self.is_task_class(node):
                yield from (p for p, _ in places(node, as_class=True) if "def run(" in text(p))

    def is_retry(self, call: ast.Call) -> bool:
        callees = [call.func]
        if isinstance(call.func, ast.Name):
            callees = [o for o in self.origins.of(call.func) if isinstance(o, ast.expr)]
        return any(
            isinstance(callee, ast.Attribute)
            and callee.attr == "retry"
            and self._is_task_object(callee.value, call)
            for callee in callees
        )

    def _is_task_object(self, receiver: ast.expr, retry: ast.Call) -> bool:
        if syntax.last_name(receiver) == "super":
            return any(map(self.is_task_class, syntax.classes_around(receiver)))
        if any(map(self.is_a_task, self.origins.of(receiver))):
            return True  # without the search for callers
        values = self.uses.values(receiver)
        if any(map(self.is_a_task, values)):
            return True
        if any(map(self._is_foreign, values)):
            return False
        return _reads_like_celery(receiver, retry) or any(map(self._is_mixin, values))

    def _is_mixin(self, value: Origin) -> bool:
        """Whether its class is mixed into a task class."""
        users = (syntax.parent(use) for c in self.origins.classes(value) for use in self.uses.of(c))
        return any(isinstance(user, ast.ClassDef) and self.is_task_class(user) for user in users)

    def is_a_task(self, value: Origin) -> bool:
        match value:
            case str():
                return value.rpartition(".")[2] == "current_task" and "asyncio" not in value
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self.is_task(value)
            case ast.Attribute() if value.attr in _CURRENT_TASK:
                return True
            case ast.Call(f) if any(is_celery_name(o, _CURRENT_TASK) for o in self.origins.of(f)):
                return True
            case ast.Subscript(ast.Name() as args, ast.Constant(0)):
                return any(
                    isinstance(origin, ast.arg) and self._receives_task(origin)
                    for origin in self.origins.of(args)
                )
            case ast.arg() if self._receives_task(value) or any(
                map(_names_task_class, self.origins.annotated(value))
            ):
                return True
        return any(map(self.is_task_class, self.origins.classes(value)))

    def _receives_task(self, parameter: ast.arg) -> bool:
        """Whether it is the first parameter of a bound task, or of a wrapper around one."""
        function = syntax.owner_of(parameter)
        if parameter is not syntax.first_parameter(function):
            return False
        return self.is_bound(function) or (
            syntax.function_of(function) is not None
            and any(self.is_bound(task) for task, _ in self.uses.decorated_with(function))
        )

    def is_bound(self, function: Function) -> bool:
        if any(not syntax.is_constant(bind, False) for bind in self._given(function, "bind")):
            return True
        # A wrapper may add it, as in `options.setdefault("bind", True)`.
        wrappers = filter(None, map(syntax.function_of, self.declarations(function)))
        nodes = (node for wrapper in wrappers for node in ast.walk(wrapper))
        return any(isinstance(node, ast.Constant) and node.value == "bind" for node in nodes)

    def _is_foreign(self, value: Origin) -> bool:
        """Whether a value is known to have a `retry` that is not Celery's."""
        if isinstance(value, str):
            return "." not in value
        if isinstance(value, ast.Call) and any(
            isinstance(maker, ast.ClassDef) or (isinstance(maker, str) and "." in maker)
            for maker in self.origins.of(value.func)
        ):
            return True
        return isinstance(value, Package) or bool(self.origins.member(value, "retry"))

    def declarations(self, function: Function) -> list[ast.expr]:
        """Return the decorators and calls that make a function a task."""
        if isinstance(function, ast.Lambda):
            return []
        decorators = list(function.decorator_list)
        for mention in syntax.module_of(function).mentions.get(function.name, []):
            match syntax.parent(mention):  # `app.task(f, bind=True)` or `app.task(bind=True)(f)`
                case ast.Call(args=[first]) as call if (
                    first is mention
                    and syntax.last_name(call) in _TASK_MAKERS
                    and function in self.origins.of(mention)
                ):
                    decorators.append(call)
        return [maker for decorator in decorators for maker in self.makers(decorator)]

    def _given(self, function: Function, name: str) -> list[ast.expr]:
        calls = [call for call in self.declarations(function) if isinstance(call, ast.Call)]
        return [given[name] for given in map(self.keywords, calls) if name in given]

    def keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        """Return a call's keywords, with those of a `**options` whose dict is known."""
        found: dict[str, ast.expr] = {}
        for given in call.keywords:
            found |= {given.arg: given.value} if given.arg else self.entries(given.value)
        return found

    def entries(self, mapping: ast.AST) -> dict[str, ast.expr]:
        found: dict[str, ast.expr] = {}
        for origin in self.origins.of(mapping):
            if isinstance(origin, ast.Dict):
                pairs = zip(origin.keys, origin.values, strict=True)
                found |= {str(k.value): v for k, v in pairs if isinstance(k, ast.Constant)}
            elif isinstance(origin, ast.Call) and syntax.last_name(origin) == "dict":
                found |= {given.arg: given.value for given in origin.keywords if given.arg}
        return found

    def _makers(self, decorator: ast.expr) -> Iterator[ast.expr]:
        if isinstance(decorator, ast.Call):
            inner = self.makers(decorator.func)
            if inner or any(given.arg in _CELERY_ONLY_OPTIONS for given in decorator.keywords):
                yield from [decorator, *inner]
            return
        for origin in self.origins.of(decorator):
            if self.is_task_decorator(origin):
                yield decorator
            elif isinstance(origin, ast.Call):  # `job = app.task(bind=True)`, or a partial
                names = self.origins.external_names(origin.func)
                is_partial = names & {"functools.partial", "partial"} and origin.args
                if inner := self.makers(origin.args[0] if is_partial else origin.func):
                    yield from [origin, *inner]
            elif isinstance(origin, Def):
                yield from self._made_by(origin)

    def _makers_within(self, wrapper: Def) -> Iterator[ast.expr]:
        for node in ast.walk(wrapper):
            if isinstance(node, ast.Name | ast.Attribute) and _may_make_task(node):
                yield from self.makers(syntax.call_of(node) or node)

    def is_task_decorator(self, origin: Origin) -> bool:
        if isinstance(origin, str):
            owner, _, name = origin.rpartition(".")
            return name in _TASK_MAKERS and (_is_celerys(owner) or name == "shared_task")
        if not (isinstance(origin, ast.Attribute) and origin.attr == "task"):
            return False
        constructors = [
            name
            for app in self.origins.calls_behind(origin.value)
            for name in self.origins.external_names(app.func)
            if name.rpartition(".")[2][:1].isupper()
        ]
        return not constructors or any(map(_is_celerys, constructors))


def _may_make_task(node: ast.Name | ast.Attribute) -> bool:
    """Whether a name in a wrapper is used in a way that could declare a task.

    That is as a decorator, or in a call that is Celery's, is returned or is given `**options`.
    """
    call = syntax.call_of(node)
    if isinstance(syntax.parent(call or node), Def):
        return True
    return call is not None and (
        syntax.last_name(node) in _TASK_MAKERS
        or isinstance(syntax.statement_of(call), ast.Return)
        or any(given.arg is None for given in call.keywords)
    )


def _names_task_class(origin: Origin) -> bool:
    if not isinstance(origin, str):
        return False
    owner, _, name = origin.rpartition(".")
    if _is_celerys(owner):
        return name.endswith("Task") or name in {"QueueOnce", "Singleton", "Batches"}
    return origin == "?.Task"


def _reads_like_celery(receiver: ast.expr, retry: ast.Call) -> bool:
    """Guess from its keywords and attributes whether a receiver of unknown origin is a task."""
    if any(given.arg in _CELERY_ONLY_RETRY_KEYWORDS for given in retry.keywords):
        return True
    spelled = re.escape(ast.unparse(receiver))
    used_as_a_task = rf"\b{spelled}\.(request\.retries|MaxRetriesExceededError)"
    return bool(re.search(used_as_a_task, syntax.module_of(retry).text))
