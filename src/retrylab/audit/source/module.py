"""One file, read and parsed within limits, and indexed by name."""

import ast
import os
import stat
import sys
import warnings
from collections import defaultdict

MAX_BYTES = 4_000_000
MAX_NESTING = 200
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)


class Refused(Exception):
    """A file cannot be audited. The message says why."""


def read(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Refused("not a regular file")
        if status.st_size > MAX_BYTES:
            raise Refused(f"larger than {MAX_BYTES // 1_000_000} MB; --exclude leaves it out")
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise Refused(f"cannot read: {error.strerror}") from error


def _parse(text: str) -> ast.Module:
    if "\0" in text:
        raise Refused("holds null bytes; save it as UTF-8")
    try:
        with warnings.catch_warnings(action="ignore"):  # the audited code's, not ours
            return ast.parse(text)
    except (RecursionError, MemoryError) as error:
        raise Refused(TOO_DEEP) from error
    except SyntaxError as error:
        if error.msg.startswith("too many"):
            raise Refused(f"nested too deeply for Python: {error.msg}") from error
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise Refused(
            f"cannot parse line {error.lineno}: {error.msg}. If that is syntax newer than "
            f"Python {running}, install retrylab under the Python that the code is written for "
            "and run `python3.X -m retrylab.audit PATH`"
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
        self.imports: list[ast.alias] = []
        self.functions: list[ast.FunctionDef | ast.AsyncFunctionDef] = []
        vars(self.tree).update(parent=None, module=self)
        self._index(self.tree, self.tree, 0)

    def _index(self, node: ast.AST, scope: ast.AST, depth: int) -> None:
        if depth > MAX_NESTING:
            raise Refused(TOO_DEEP)
        self._record(node, scope)
        if isinstance(node, ast.Name | ast.Constant):
            return
        if isinstance(node, SCOPES):
            scope = node
        for field in node._fields:
            value = getattr(node, field)
            for child in value if type(value) is list else (value,):
                if isinstance(child, ast.AST) and field != "ctx":
                    child.parent = node  # type: ignore[attr-defined]
                    self._index(child, scope, depth + 1)

    def _record(self, node: ast.AST, scope: ast.AST) -> None:
        if type(node) is ast.Name:
            if type(node.ctx) is ast.Load:
                self.mentions[node.id].append(node)
            else:
                self.bindings[scope, node.id].append(node)
        elif type(node) is ast.Attribute:
            if type(node.ctx) is ast.Load:
                self.mentions[node.attr].append(node)
            else:
                self.bindings[self.tree, "." + node.attr].append(node)
        elif type(node) is ast.arg:
            self.bindings[scope, node.arg].append(node)
        elif type(node) is ast.alias:
            self.imports.append(node)
            self.bindings[scope, node.asname or node.name.partition(".")[0]].append(node)
        elif isinstance(node, _NAMED_STATEMENTS) and node.name:
            self.bindings[scope, node.name].append(node)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self.functions.append(node)


_NAMED_STATEMENTS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler)
