"""Where a function or class is used: the reverse of origins, and what decides what is parsed."""

import ast
import os
import re
from collections.abc import Iterator

from ..source import syntax
from ..source.module import Module
from ..source.project import stem_of
from ..source.syntax import Def, Function
from .memo import Memo
from .origins import Origin, Origins

_RUN_BY_USING_THE_CLASS = {"__init__", "__enter__", "__exit__"}


class Uses:
    def __init__(self, origins: Origins) -> None:
        self.origins = origins
        self.project = origins.project
        self.of: Memo[Function | ast.ClassDef, ast.expr] = Memo(self._of)
        self.values: Memo[ast.AST, Origin] = Memo(self._values)

    def calls(self, function: Function) -> list[ast.Call]:
        return [call for use in self.of(function) if (call := syntax.call_of(use))]

    def modules_using(self, definition: ast.AST) -> list[Module]:
        return [module for module, _ in self._names_for(definition)]

    def decorated_with(self, wrapper: Function) -> Iterator[tuple[Def, ast.expr]]:
        """The functions that this closure stands in for, each with the decorator that did it."""
        for scope in syntax.scopes(wrapper):
            if isinstance(scope, Def | ast.ClassDef):
                for use in self.of(scope):
                    decorator = syntax.call_of(use) or use
                    function = syntax.parent(decorator)
                    if isinstance(function, Def) and decorator in function.decorator_list:
                        yield function, decorator

    def _values(self, node: ast.AST) -> Iterator[Origin]:
        """Origins, continued from a parameter to the arguments that callers pass."""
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
        for module, name in self._names_for(definition):
            for mention in module.mentions.get(name, []):
                if definition in self.origins.of(mention):
                    yield mention

    def _of_method(self, method: Def, cls: ast.ClassDef) -> Iterator[ast.expr]:
        lineage = [base for base in self.origins.lineage(cls) if isinstance(base, ast.ClassDef)]
        modules = [syntax.module_of(base) for base in lineage]
        modules += [module for module, _ in self._names_for(cls, method.name)]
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

    def _names_for(self, definition: ast.AST, method: str = "") -> list[tuple[Module, str]]:
        """Each module that may use the definition, with the name that it would use.

        For the sake of a method, a subclass, an instance or a factory stands for its class.
        """
        home = syntax.module_of(definition)
        name = syntax.last_name(definition) or _assigned_name(definition)
        found = {(home, name): None}
        pending = [(home, name, isinstance(next(syntax.scopes(definition)), ast.Module))]
        while pending:
            module, name, importable = pending.pop()
            new = [(module, *alias) for alias in _aliases(module, name, bool(method))]
            if importable:
                new += [
                    (importer, name, _passes_on(importer, name))
                    for importer in self._importers(module, name, method)
                ]
            for module, name, importable in new:
                if (module, name) not in found:
                    found[module, name] = None
                    pending.append((module, name, importable))
        return list(found)

    def _importers(self, module: Module, name: str, method: str) -> Iterator[Module]:
        module_name = os.path.basename(stem_of(module.path))
        candidates = self.project.importers(name) + self.project.importers(module_name)
        for path in dict.fromkeys(candidates):
            text = self.project.text(path)
            is_package = path.endswith("__init__.py")
            if name not in text and not (is_package and f"{module_name} import *" in text):
                continue
            if method and not (is_package or f".{method}" in text or _builds_on(name, text)):
                continue
            if importer := self.project.module(path):
                yield importer


def _builds_on(cls: str, text: str) -> bool:
    """Whether the text has a subclass of it, or an instance at the top level."""
    return bool(re.search(rf"\n(class \w+\([^)]*|\w+ = [\w.]*)\b{re.escape(cls)}\b", text))


def _passes_on(module: Module, name: str) -> bool:
    bindings = module.bindings.get((module.tree, name)) or module.bindings.get((module.tree, "*"))
    return any(isinstance(binding, ast.alias) for binding in bindings or [])


def _assigned_name(value: ast.AST) -> str:
    match syntax.parent(value):
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            return syntax.last_name(target)
    return ""


def _aliases(module: Module, name: str, as_class: bool) -> Iterator[tuple[str, bool]]:
    """Other names for `name` in this module, and whether each can be imported from it."""
    for alias in module.imports:
        if alias.name == name and alias.asname:
            yield alias.asname, True
    for mention in module.mentions.get(name, []):
        value = (as_class and syntax.call_of(mention)) or mention
        above, scope = syntax.parent(value), next(syntax.scopes(value))
        if assigned := _assigned_name(value):
            yield assigned, scope is module.tree
        elif as_class and isinstance(above, ast.ClassDef):
            yield above.name, True
        elif as_class and isinstance(above, ast.Return):
            yield syntax.last_name(scope), not syntax.class_of(scope)
