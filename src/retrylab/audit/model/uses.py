"""Find where a function or class is used. This decides which files are parsed."""

import ast
from collections.abc import Iterable, Iterator

from ..source import syntax
from ..source.importers import Place, places_for
from ..source.module import Module
from ..source.syntax import Def, Function
from .apps import Apps
from .memo import Memo
from .origins import Origin, Origins

_RUN_BY_USING_THE_CLASS = {"__init__", "__enter__", "__exit__", "__aenter__", "__aexit__"}


class Uses:
    def __init__(self, origins: Origins, apps: Apps) -> None:
        self.origins = origins
        self.apps = apps
        self.project = origins.project
        self.of: Memo[Function | ast.ClassDef, ast.expr] = Memo(self._of)
        self.values: Memo[ast.AST, Origin] = Memo(self._values)

    def calls(self, function: Function) -> list[ast.Call]:
        return [call for use in self.of(function) if (call := syntax.call_of(use))]

    def modules_using(self, definition: ast.AST, text: str = "") -> list[Module]:
        """Return the modules that may use a definition, and that contain `text`.

        A class is also used through its subclasses, and by the tasks that get it from their app.
        """
        is_class = isinstance(definition, ast.ClassDef)
        paths = [path for path, _ in self.places(definition, as_class=is_class)]
        if isinstance(definition, ast.ClassDef):
            paths += self.apps.files_inheriting(definition)
        return [self.project.module(path) for path in paths if text in self.project.text(path)]

    def places(self, definition: ast.AST, as_class: bool = False) -> Iterable[Place]:
        """Return each file that may use a definition, and the name that it would use."""
        path = syntax.module_of(definition).path
        name = _assigned_name(definition) or syntax.last_name(definition)
        if name and isinstance(next(syntax.scopes(definition)), ast.Module):
            return places_for(self.project, path, name, as_class)
        return [(path, name)]

    def decorated_with(self, wrapper: Function) -> Iterator[tuple[Def, ast.expr]]:
        """Yield the functions that this closure wraps, each with the decorator that wrapped it."""
        for scope in syntax.scopes(wrapper):
            if isinstance(scope, Def | ast.ClassDef):
                for use in self.of(scope):
                    decorator = syntax.call_of(use) or use
                    function = syntax.parent(decorator)
                    if isinstance(function, Def) and decorator in function.decorator_list:
                        yield function, decorator

    def _values(self, node: ast.AST) -> Iterator[Origin]:
        """Yield a node's origins, and follow each parameter to the arguments that callers pass."""
        for origin in self.origins.of(node):
            yield origin
            if isinstance(origin, ast.arg):
                function = syntax.owner_of(origin)
                if origin is not syntax.self_parameter(function):
                    for call in self.calls(function):
                        if argument := syntax.bind(function, call).get(origin):
                            yield from self.values(argument)

    def _of(self, definition: Function | ast.ClassDef) -> Iterator[ast.expr]:
        cls = syntax.class_of(definition)
        if cls and isinstance(definition, Def):
            if definition.name in _RUN_BY_USING_THE_CLASS:
                yield from self.of(cls)
            else:
                yield from self._of_method(definition, cls)
            return
        if isinstance(definition, ast.Lambda):
            yield definition
        for path, name in self.places(definition):
            for mention in self.project.module(path).mentions.get(name, []):
                if definition in self.origins.of(mention):
                    yield mention

    def _of_method(self, method: Def, cls: ast.ClassDef) -> Iterator[ast.expr]:
        lineage = [base for base in self.origins.lineage(cls) if isinstance(base, ast.ClassDef)]
        modules = [syntax.module_of(base) for base in lineage]
        modules += self.modules_using(cls, f".{method.name}")
        for module in dict.fromkeys(modules):
            for mention in module.mentions.get(method.name, []):
                if isinstance(mention, ast.Attribute) and any(
                    self._dispatches(receiver, method, lineage)
                    for receiver in self.values(mention.value)
                ):
                    yield mention

    def _dispatches(self, receiver: Origin, method: Def, lineage: list[ast.ClassDef]) -> bool:
        if method in self.origins.member(receiver, method.name):
            return True
        # `self.step()` in a base class runs the subclass's override.
        return isinstance(receiver, ast.arg) and any(
            cls in lineage for cls in self.origins.classes(receiver)
        )


def _assigned_name(value: ast.AST) -> str:
    match syntax.parent(value):
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            return syntax.last_name(target)
    return ""
