"""Find the base class that an app gives its tasks, by `task_cls` or by assigning `app.Task`."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

from ..prefilter import Hint
from ..source import syntax
from ..source.layout import stem_of
from .origins import Origin, Origins


class Apps:
    def __init__(self, origins: Origins) -> None:
        self.origins = origins
        self.project = origins.project
        self._base_settings = cache(lambda path: list(self._find_base_settings(path)))
        self._nearest = cache(self._find_nearest)

    def bases(self, task: ast.AST, makers: Sequence[ast.expr]) -> list[Origin]:
        """Return the base classes from a task's app, or for `shared_task` from the nearest apps."""
        path = syntax.module_of(task).path
        if not (files := self.project.files_near(Hint.SETS_TASK_BASE, path)):
            return []
        callees = map(syntax.callee_of, makers)
        own = {app for c in callees if isinstance(c, ast.Attribute) for app in self._apps(c.value)}
        nearest = self._nearest(path)
        return [
            base
            for file in files
            if own or file in nearest
            for apps, named in self._base_settings(file)
            if (own.intersection(apps) if own and apps else file in nearest)
            for base in self._classes(named)
        ]

    def files_inheriting(self, cls: ast.ClassDef) -> list[str]:
        """Return the files whose tasks may get `cls` from their app, without importing it."""
        path = syntax.module_of(cls).path
        files = self.project.files_near(Hint.SETS_TASK_BASE, path)
        bases = (
            b for f in files for _, named in self._base_settings(f) for b in self._classes(named)
        )
        if any(isinstance(b, ast.ClassDef) and cls in self.origins.lineage(b) for b in bases):
            return self.project.files_near(Hint.MAKES_A_TASK, path)
        return []

    def _find_nearest(self, path: str) -> list[str]:
        files = self.project.files_near(Hint.MAKES_AN_APP, path)
        files = [file for file in files if not self._is_standalone_script(file, path)]
        shared = {f: os.path.commonpath([os.path.abspath(f), os.path.abspath(path)]) for f in files}
        nearest = [file for file in files if shared[file] == max(shared.values())]
        # Among several projects side by side, one with no app of its own has none.
        root = os.path.dirname(self.project.layout.top_package(stem_of(path)))
        return nearest if len(nearest) == 1 else [f for f in nearest if len(shared[f]) >= len(root)]

    def _is_standalone_script(self, app: str, path: str) -> bool:
        """Whether `app` is a script with tasks of its own, which never loads the file at `path`."""
        stem = stem_of(app)
        if app == path or self.project.layout.top_package(stem) != stem:
            return False
        loads = rf"autodiscover_tasks|\b{re.escape(os.path.basename(stem_of(path)))}\b"
        return app in self.project.files_with[Hint.MAKES_A_TASK] and not (
            re.search(loads, self.project.text(app)) or self.project.imports(path, app)
        )

    def _find_base_settings(self, path: str) -> Iterator[tuple[list[ast.AST], ast.expr]]:
        """Yield each expression that sets a base class, with its apps if they are known."""
        for node in ast.walk(self.project.module(path).tree):
            match node:
                case ast.Call() if named := syntax.keyword(node, "task_cls"):
                    yield [node], named
                case ast.Assign([ast.Attribute(app, "Task" | "task_cls")], value):
                    yield self._apps(app), value
                case ast.Assign([ast.Name("task_cls")], value) if cls := syntax.class_of(node):
                    yield [cls], value

    def _apps(self, node: ast.expr) -> list[ast.AST]:
        """Return the calls that may have created an app, and its classes."""
        calls = self.origins.calls_behind(node)
        classes = (cls for call in calls for cls in self.origins.classes(call))
        lineage = (base for cls in classes for base in self.origins.lineage(cls))
        return [*calls, *(base for base in lineage if isinstance(base, ast.ClassDef))]

    def _classes(self, named: ast.expr) -> Iterator[Origin]:
        for origin in self.origins.of(named):
            if isinstance(origin, ast.Constant) and isinstance(origin.value, str):
                yield from self.origins.by_dotted_name(origin.value.replace(":", "."), origin)
            else:
                yield origin
