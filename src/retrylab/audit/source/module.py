"""Read and parse one file within limits on size and nesting, and index its names."""

import ast
import os
import re
import stat
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

MAX_BYTES = 4_000_000
MAX_NESTING = 200
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
_BINDERS = {
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.ExceptHandler,
    ast.arg,
    ast.alias,
}
CHILD_FIELDS = {
    kind: [field for field in kind._fields if field not in {"ctx", "attr", "op", "type_comment"}]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}


class Unauditable(Exception):
    """A file cannot be audited. The message says why."""


def read(path: str) -> bytes:
    try:
        status = os.stat(path)  # first, because opening a pipe would wait for its writer
        if not stat.S_ISREG(status.st_mode):
            raise Unauditable("not a regular file")
        if status.st_size > MAX_BYTES:
            raise Unauditable(f"larger than {MAX_BYTES // 1_000_000} MB; --exclude leaves it out")
        with open(path, "rb", buffering=0) as file:
            return file.read(status.st_size)
    except OSError as error:
        raise Unauditable(f"cannot read: {error.strerror}") from error


def _parse(text: str) -> ast.Module:
    if "\0" in text:
        raise Unauditable("holds null bytes; save it as UTF-8")
    try:
        with warnings.catch_warnings(action="ignore"):  # the audited code's, not ours
            return ast.parse(text)
    except (RecursionError, MemoryError) as error:
        raise Unauditable(TOO_DEEP) from error
    except SyntaxError as error:
        if error.msg.startswith("too many"):
            raise Unauditable(f"nested too deeply for Python: {error.msg}") from error
        reason = f"cannot parse line {error.lineno}: {error.msg.rstrip('?')}"
        if isinstance(error, IndentationError) or "character" in error.msg:
            raise Unauditable(reason) from error
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise Unauditable(
            f"{reason}. If that is syntax newer than Python {running}, install retrylab under the "
            "Python that the code is written for and run `python3.X -m retrylab.audit PATH`"
        ) from error


class Module:
    """A syntax tree whose nodes know their parent, with its names indexed."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.tree = _parse(text)
        # Where a name is read, as `name` or `x.name`.
        self.mentions: dict[str, list[ast.expr]] = defaultdict(list)
        # What gives a name its value, by scope. `x.name = ...` is filed under ".name".
        self.bindings: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        self.functions: list[ast.FunctionDef | ast.AsyncFunctionDef] = []
        vars(self.tree).update(parent=None, module=self)
        self._index(self.tree, self.tree, 0)

    def statements_with(self, pattern: str) -> Iterator[ast.stmt]:
        """Yield the top-level statements whose text matches. Their decorators do not count."""
        lines = self.text.split("\n")
        for statement in self.tree.body:
            if re.search(pattern, "\n".join(lines[statement.lineno - 1 : statement.end_lineno])):
                yield statement

    def _index(self, node: Any, scope: ast.AST, depth: int) -> None:
        """Link each node under this one to its parent, and index the names that it reads and binds.

        This is the audit's hottest loop, so it compares exact types and avoids isinstance().
        """
        if depth > MAX_NESTING:
            raise Unauditable(TOO_DEEP)
        kind = type(node)
        if kind is ast.Attribute:
            if type(node.ctx) is ast.Load:
                self.mentions[node.attr].append(node)
            else:
                self.bindings[self.tree, "." + node.attr].append(node)
        elif kind in _BINDERS:
            self._bind(node, scope)
        if kind in SCOPES:
            scope = node
        for field in CHILD_FIELDS[kind]:
            value = getattr(node, field)
            for child in value if type(value) is list else (value,):
                child_kind = type(child)
                if child_kind not in CHILD_FIELDS:
                    continue
                child.parent = node
                if child_kind is not ast.Name:
                    if child_kind is not ast.Constant:
                        self._index(child, scope, depth + 1)
                elif type(child.ctx) is ast.Load:
                    self.mentions[child.id].append(child)
                else:
                    self.bindings[scope, child.id].append(child)

    def _bind(self, node: Any, scope: ast.AST) -> None:
        if isinstance(node, ast.alias):
            name = node.asname or node.name.partition(".")[0]
        else:
            name = node.arg if isinstance(node, ast.arg) else node.name
        self.bindings[scope, name].append(node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self.functions.append(node)
