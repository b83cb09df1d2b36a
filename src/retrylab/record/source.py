"""Read source files: which are the user's, and where their statements and handlers are."""

import ast
import functools
import inspect
import itertools
import linecache
import os
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from retrylab.record.describe import shorten, without_secrets

Catcher = ast.ExceptHandler | ast.With | ast.AsyncWith | ast.Return | ast.Break | ast.Continue

_INERT = (ast.Try, ast.TryStar, ast.Pass, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = (ast.stmt, ast.match_case)
_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(os.__file__).parent


@functools.cache
def is_own_file(file: str) -> bool:
    """Whether it is a cell, or a module in any folder that the learner did not install."""
    if file.startswith("<"):
        return file.startswith("<cell")
    path = Path(file)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (
        installed or path.is_relative_to(_PACKAGE) or path.is_relative_to(_STANDARD_LIBRARY)
    )


def is_cell(file: str) -> bool:
    return file.startswith("<cell")


def quote(file: str, number: int) -> tuple[str, str]:
    """Return a line's place, such as `tasks.py:7`, and its text."""
    path = Path(file)
    name = f"{path.parent.name}/{path.name}" if path.name == "__init__.py" else path.name
    place = f"line {number}" if is_cell(file) else f"{name}:{number}"
    return place, shorten(linecache.getline(file, number).strip())


def code_of(function: Any) -> CodeType | None:
    """Return a function's code, from inside its decorators and the wrapper of `autoretry_for`."""
    return getattr(inspect.unwrap(function), "__code__", None)


def lines_of(code: CodeType) -> list[str]:
    """Return a function's masked source, from its first decorator on. Generated code has none."""
    last = max(end or 0 for _, end, _, _ in code.co_positions())
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last]
    return [without_secrets(line) for line in lines]


@functools.cache
def _nodes(file: str) -> list[ast.AST]:
    try:
        return list(_statements(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # a template, or a file that was edited after it was imported
        return []


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a tree, and skip its expressions, which are most of a file."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


@functools.cache
def catchers(file: str) -> dict[int, Catcher]:
    """Return the lines that can stop an exception: `except`, `with`, a jump out of `finally`."""
    found: dict[int, Catcher] = {}
    for node in _nodes(file):
        if isinstance(node, ast.ExceptHandler | ast.With | ast.AsyncWith):
            found |= dict.fromkeys(range(node.lineno + 1, node.body[0].lineno), node)
            found[node.lineno] = node
        elif isinstance(node, ast.Try | ast.TryStar):
            for inner in (n for statement in node.finalbody for n in _statements(statement)):
                if isinstance(inner, ast.Return | ast.Break | ast.Continue):
                    found[inner.lineno] = inner
    return found


class Statement(NamedTuple):
    line: int
    calls: tuple[str, ...]  # the dotted names that it calls


@functools.cache
def statements(file: str) -> dict[int, Statement]:
    """Map each line that does something to its statement. Those on one line count as one."""
    found: dict[int, Statement] = {}
    for node in _nodes(file):
        if isinstance(node, ast.stmt) and not isinstance(node, _INERT):
            parts = [part for part in ast.iter_child_nodes(node) if not isinstance(part, _BLOCKS)]
            inner = [each for part in parts for each in ast.walk(part)]
            last = max([node.lineno, *(getattr(each, "end_lineno", 0) for each in inner)])
            first, calls = found.get(node.lineno, (node.lineno, ()))
            calls += tuple(_dotted(each.func) for each in inner if isinstance(each, ast.Call))
            found |= dict.fromkeys(range(first, last + 1), Statement(first, calls))
    return found


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


@functools.cache
def bare_raises(file: str) -> set[int]:
    """Return the lines that begin with `raise` and nothing more."""
    nodes = (node for node in _nodes(file) if isinstance(node, ast.Raise) and not node.exc)
    return {n.lineno for n in nodes if linecache.getline(file, n.lineno).lstrip()[:5] == "raise"}


def forget_sources() -> None:
    for parsed in (_nodes, catchers, statements, bare_raises):
        parsed.cache_clear()


def in_body(block: ast.ExceptHandler | ast.Try | ast.With, line: int) -> bool:
    return block.body[0].lineno <= line <= (block.body[-1].end_lineno or line)


def runs_one_line_handler(frame: FrameType, catcher: Catcher | None) -> bool:
    """Whether a frame is in the body of a one-line handler that does not raise again."""
    if not isinstance(catcher, ast.ExceptHandler) or _raises_again(catcher):
        return False
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    line, _, column, _ = next(positions)
    return line == catcher.body[0].lineno and (column or 0) >= catcher.body[0].col_offset


def _raises_again(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) and not last.exc


def likely_catcher(file: str, line: int, error: BaseException) -> int | None:
    """Guess the line of the handler that stopped an exception raised at `line`."""
    names = {kind.__name__ for kind in type(error).__mro__}
    blocks = [n for n in _nodes(file) if isinstance(n, ast.Try | ast.With) and in_body(n, line)]
    blocks.sort(key=lambda block: -block.lineno)
    for block in blocks:
        for handler in block.handlers if isinstance(block, ast.Try) else ():
            named = ast.walk(handler.type) if handler.type else [ast.Name("BaseException")]
            if any(getattr(n, "id", getattr(n, "attr", None)) in names for n in named):
                if not _raises_again(handler):
                    return handler.lineno
                break
    return next((block.lineno for block in blocks if isinstance(block, ast.With)), None)
