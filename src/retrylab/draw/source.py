"""`show_source`: Python source with highlighting."""

import ast
import inspect
import textwrap
import tokenize
from os import PathLike
from pathlib import Path
from typing import Any

from retrylab.draw.markup import Figure, render
from retrylab.errors import LabError


def show_source(source: Any, *names: str) -> Figure:
    """Show a Python file, module, class, function or task.

    With `names`, show only those top-level functions, classes and assignments.
    """
    is_path = isinstance(source, str | PathLike)
    try:
        if is_path:
            with tokenize.open(source) as file:
                code = file.read()
        else:
            code = textwrap.dedent(inspect.getsource(source))
        code = _excerpt(code, names) if names else code.strip("\n")
    except (OSError, SyntaxError, TypeError, UnicodeError) as error:
        raise LabError(f"show_source cannot read the source of {source!r}: {error}") from None
    # An absolute path would differ from one machine to the next.
    path = Path(source if is_path else "")
    title = (path.name if path.is_absolute() else path.as_posix()) if is_path else ""
    text = f"# {title}\n{code}" if title else code
    return Figure(render("source", title=title, code=code), text, ("board",))


def _excerpt(code: str, names: tuple[str, ...]) -> str:
    """Return the statements that define `names`, each with the comments just above it."""
    statements = ast.parse(code).body
    known = dict.fromkeys(name for statement in statements for name in _defined_by(statement))
    if missing := [name for name in names if name not in known]:
        raise LabError(
            f"show_source found no top-level function, class or assignment named {missing[0]!r}."
            f" The source defines: {', '.join(known) or 'nothing'}."
        )
    lines, shown, last = code.split("\n"), list[str](), 0
    for statement in statements:
        if set(names).isdisjoint(_defined_by(statement)):
            continue
        start = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        while start - 1 > last and lines[start - 2].startswith("#"):
            start -= 1
        shown += [""] * (0 < last < start - 1) + lines[max(start - 1, last) : statement.end_lineno]
        last = statement.end_lineno or start
    return "\n".join(shown)


def _defined_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Assign(targets=targets):
            return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.AugAssign(target=ast.Name(id=name)):
            return [name]
    return []
