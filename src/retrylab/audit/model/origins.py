"""Trace a value back through assignments, imports and returns, to where it comes from."""

import ast
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ..reachable import reachable
from ..source import syntax
from ..source.module import Module
from ..source.project import Project
from ..source.syntax import Def, Function
from .memo import Memo


@dataclass(frozen=True)
class Package:
    """A module or package of the audited code, which need not have been parsed."""

    stem: str


# A string is the dotted name of something outside the audited code, or of an undefined name.
# A node is a definition, a parameter, or an expression that cannot be followed any further.
Origin = ast.AST | Package | str
# Given a task and its decorators, returns the base classes that its app gives it.
AppBases = Callable[[ast.AST, list[ast.expr]], list[Origin]]

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


class Origins:
    """Resolves expressions to their origins.

    It ignores the order of statements: a name may hold anything that its scope assigns to it.
    """

    def __init__(self, project: Project, app_bases: AppBases) -> None:
        self.project = project
        self._app_bases = app_bases
        self.of: Memo[ast.AST, Origin] = Memo(self._of)
        self.lineage: Memo[ast.ClassDef, ast.ClassDef | str] = Memo(self._lineage)
        self._exported: Memo[tuple[Package, str], Origin] = Memo(self._export)
        self._numbers: Memo[ast.AST, float | None] = Memo(self._evaluate)

    def of_all(self, nodes: Iterable[ast.AST]) -> list[Origin]:
        return [origin for node in nodes for origin in self.of(node)]

    def external_names(self, node: ast.AST) -> set[str]:
        return {origin for origin in self.of(node) if isinstance(origin, str)}

    def functions(self, callee: ast.AST) -> list[Function]:
        return [origin for origin in self.of(callee) if isinstance(origin, Function)]

    def helpers(self, call: ast.Call) -> list[Def]:
        """Return the project's functions that a call may run, other than lambdas."""
        return [origin for origin in self.of(call.func) if isinstance(origin, Def)]

    def run_by(self, block: Iterable[ast.AST]) -> Iterator[ast.AST]:
        """Yield the nodes of a block, and those of every helper that it leads to."""

        def in_helpers(node: ast.AST) -> Iterator[ast.AST]:
            helpers = self.helpers(node) if isinstance(node, ast.Call) else []
            return syntax.executed(statement for helper in helpers for statement in helper.body)

        return reachable(syntax.executed(block), in_helpers)

    def calls_behind(self, value: ast.AST) -> list[ast.Call]:
        """Return the calls that may have produced a value."""
        return [origin for origin in self.of(value) if isinstance(origin, ast.Call)]

    def methods(self, owner: Origin, name: str) -> list[Def]:
        return [member for member in self.member(owner, name) if isinstance(member, Def)]

    def number(self, node: ast.AST) -> float | None:
        """Return the number that an expression evaluates to, if there is only one."""
        values = self._numbers(node)
        return values[0] if len(values) == 1 else None

    def classes(self, origin: Origin) -> list[ast.ClassDef]:
        """Return the classes that an origin is, or is an instance of."""
        candidates: list[Origin] = [origin]
        if isinstance(origin, ast.Call):
            candidates = self.of(origin.func)
        elif isinstance(origin, ast.arg):
            function = syntax.owner_of(origin)
            if origin is syntax.self_parameter(function):
                candidates = [syntax.class_of(function) or origin]
            else:
                candidates = self.annotated(origin) + self._declared_base(origin)
        return [found for found in candidates if isinstance(found, ast.ClassDef)]

    def annotated(self, parameter: ast.arg) -> list[Origin]:
        """Return what a parameter's annotation names, including the members of a union."""
        parts = syntax.executed([parameter.annotation] if parameter.annotation else [])
        return self.of_all(part for part in parts if isinstance(part, ast.Name | ast.Attribute))

    def member(self, owner: Origin, name: str) -> list[Origin]:
        """Return the origins of `owner.name`."""
        if isinstance(owner, str):
            return [f"{owner}.{name}"]
        if isinstance(owner, Package):
            return self._exported((owner, name))
        if isinstance(owner, ast.Call) and syntax.last_name(owner) == "super":
            lineages = [self.lineage(cls)[1:] for cls in syntax.classes_around(owner)]
        else:
            lineages = [self.lineage(cls) for cls in self.classes(owner)]
        return [found for lineage in lineages for found in self._inherited(lineage, name)]

    def by_dotted_name(self, dotted: str, near: ast.AST) -> list[Origin]:
        source, _, name = dotted.rpartition(".")
        stem = source and self.project.layout.locate(source, syntax.module_of(near).path)
        return (self.member(Package(stem), name) if stem else []) or [dotted]

    def _of(self, node: ast.AST) -> Iterable[Origin]:
        match node:
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                return self._assigned(node)
            case ast.Name(ctx=ast.Load()):
                return self._look_up(node)
            case ast.Attribute():
                owners = self.of(node.value)
                members = [m for owner in owners for m in self.member(owner, node.attr)]
                is_unseen = any(isinstance(o, str) for o in owners) and _may_be_an_object(node)
                return [*members, node] if is_unseen or not members else members
            case ast.alias():
                return self._imported(node)
            case ast.Call():
                return [node, *self.of_all(self._returned(node))]
            case ast.Subscript(slice=ast.Slice()):
                return [node, *self.of(node.value)]
            case ast.Subscript():
                return [node, *self.elements(node.value)]
            case ast.BoolOp():
                return self.of_all(node.values)
            case ast.IfExp():
                return self.of_all([node.body, node.orelse])
            case ast.NamedExpr() | ast.Await():
                return self.of(node.value)
        return [node]

    def _look_up(self, name: ast.Name) -> list[Origin]:
        if bindings := syntax.bindings_of(name):
            return self.of_all(bindings)
        return self._star_imported(syntax.module_of(name), name.id) or [name.id]

    def _assigned(self, target: ast.AST) -> list[Origin]:
        match statement := syntax.parent(target):
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr() if statement.value:
                return self.of(statement.value)
            case ast.withitem():
                return self.of(statement.context_expr)
            case ast.For() | ast.comprehension():
                return self.elements(statement.iter) or [target]
            case ast.Tuple(elts=targets):
                match syntax.parent(statement):
                    case ast.Assign(value=ast.Tuple(elts=values)) if len(values) == len(targets):
                        return self.of_all(
                            v for t, v in zip(targets, values, strict=True) if t is target
                        )
        return [target]

    def elements(self, container: ast.expr) -> list[Origin]:
        """Return the origins of the items in a list, a comprehension or the like."""
        items: list[ast.expr] = []
        for origin in self.of(container):
            if isinstance(origin, ast.List | ast.Tuple | ast.Set):
                items += origin.elts
                for mention in syntax.module_of(origin).mentions.get("append", []):
                    match syntax.call_of(mention):
                        case ast.Call(ast.Attribute(receiver), [item]) if syntax.last_name(
                            receiver
                        ) == syntax.last_name(container) and origin in self.of(receiver):
                            items.append(item)
            elif isinstance(origin, ast.ListComp | ast.SetComp | ast.GeneratorExp):
                items.append(origin.elt)
            elif isinstance(origin, ast.DictComp) and origin.value:
                items.append(origin.value)
        return self.of_all(items)

    def _returned(self, call: ast.Call) -> Iterator[ast.expr]:
        for node in syntax.executed(s for helper in self.helpers(call) for s in helper.body):
            if isinstance(node, ast.Return) and node.value:
                yield node.value

    def _imported(self, alias: ast.alias) -> list[Origin]:
        statement = syntax.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            return self.member(self._import_source(statement), alias.name)
        bound = alias.name if alias.asname else alias.name.partition(".")[0]
        root = self.project.layout.import_root(alias.name, syntax.module_of(alias).path)
        return [Package(os.path.join(root, *bound.split("."))) if root else bound]

    def _import_source(self, statement: ast.ImportFrom) -> Package | str:
        source = "." * statement.level + (statement.module or "")
        stem = self.project.layout.locate(source, syntax.module_of(statement).path)
        return Package(stem) if stem else source

    def _star_imported(self, module: Module, name: str) -> list[Origin]:
        statements = map(syntax.parent, module.bindings.get((module.tree, "*"), []))
        sources = [self._import_source(s) for s in statements if isinstance(s, ast.ImportFrom)]
        return [o for s in sources if isinstance(s, Package) for o in self.member(s, name)]

    def _export(self, key: tuple[Package, str]) -> list[Origin]:
        package, name = key
        found: list[Origin] = []
        path = self.project.layout.files.get(package.stem)
        if path and self.project.may_hold(path, name):
            module = self.project.module(path)
            bindings = module.bindings.get((module.tree, name), [])
            found = self.of_all(bindings) or self._star_imported(module, name)
        submodule = os.path.join(package.stem, name)
        return found or ([Package(submodule)] if submodule in self.project.layout.stems else [])

    def _lineage(self, cls: ast.ClassDef) -> Iterator[ast.ClassDef | str]:
        yield cls
        for base in self.of_all(b.value if isinstance(b, ast.Subscript) else b for b in cls.bases):
            if isinstance(base, ast.ClassDef):
                yield from self.lineage(base)
            elif isinstance(base, str):
                yield base
            elif isinstance(base, ast.Attribute):  # such as `app.Task`
                yield f"?.{base.attr}"

    def _inherited(self, lineage: list[ast.ClassDef | str], name: str) -> list[Origin]:
        for cls in lineage:
            if isinstance(cls, ast.ClassDef):
                module = syntax.module_of(cls)
                bindings = module.bindings.get((cls, name), []) + [
                    target
                    for target in module.bindings.get((module.tree, "." + name), [])
                    if syntax.contains(cls, target) and _is_on_self(target)
                ]
                if bindings:
                    return self.of_all(bindings)
        return []

    def _evaluate(self, node: ast.AST) -> Iterator[float | None]:
        for origin in self.of(node):
            match origin:
                case ast.Constant(value=int() | float() as value):
                    yield value
                case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                    a, b = self.number(left), self.number(right)
                    is_known = a is not None and b is not None and max(abs(a), abs(b)) < 1e12
                    yield _ARITHMETIC[type(op)](a, b) if is_known else None
                case ast.Call() if self.helpers(origin):
                    pass  # what it returns is among the origins
                case _:
                    yield None

    def _declared_base(self, parameter: ast.arg) -> list[Origin]:
        """Return the class of a bound task's `self`: Base in `@app.task(base=Base, bind=True)`."""
        task = syntax.owner_of(parameter)
        if not isinstance(task, Def) or [parameter] != syntax.positional_parameters(task)[:1]:
            return []
        for decorator in task.decorator_list:
            if isinstance(decorator, ast.Call) and syntax.keyword(decorator, "bind"):
                base = syntax.keyword(decorator, "base")
                return self.of(base) if base else self._app_bases(task, [decorator])
        return []


def _is_on_self(target: ast.AST) -> bool:
    match target, syntax.function_of(target):
        case ast.Attribute(ast.Name() as owner), ast.FunctionDef() | ast.AsyncFunctionDef() as f:
            return syntax.self_parameter(f) in syntax.bindings_of(owner)
    return False


def _may_be_an_object(node: ast.expr) -> bool:
    """Whether a dotted name starts with anything but a module from an `import` statement."""
    while isinstance(node, ast.Attribute):
        node = node.value
    bindings = syntax.bindings_of(node) if isinstance(node, ast.Name) else []
    return not any(isinstance(syntax.parent(binding), ast.Import) for binding in bindings)
