"""Tell a task's work from its logging and look-ups, by the library that each call comes from."""

import ast
import sys
from collections.abc import Iterable

from ..source import syntax
from ..source.syntax import Try

# The parts of Python that reach outside the process. The rest only computes.
_OUTSIDE = ("builtins.open", "ftplib", "http", "smtplib", "socket", "subprocess", "urllib")
# Clean-up, unless the task does nothing else.
_FILES = ("os.", "pathlib.", "shutil.")
_INCIDENTAL = ("celery.utils.", "django.utils.", "os.path.", "sentry_sdk.", "urllib.parse.")
_LOG_LEVELS = {"debug", "info", "warn", "warning", "error", "exception", "critical"}
_QUERY_WRITES = {"create", "update", "delete", "bulk_create", "bulk_update", "update_or_create"}
_LITERALS = (ast.Constant, ast.JoinedStr, ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp)


def work_in(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    """Return the calls in these nodes that do the task's work."""
    calls = [c for c in syntax.calls_in(nodes) if not (is_incidental(c) or _is_recovery(c))]
    work = [call for call in calls if not _only_computes(source_of(call))]
    return work or [call for call in calls if source_of(call).startswith(_FILES)]


def _only_computes(source: str) -> bool:
    return source.partition(".")[0] in sys.stdlib_module_names and not source.startswith(_OUTSIDE)


def _is_recovery(call: ast.Call) -> bool:
    return isinstance(syntax.parent(call), ast.Raise) or any(
        isinstance(above, Try) and (child in above.handlers or child in above.finalbody)
        for above, child in syntax.enclosing(call)
    )


def is_incidental(call: ast.Call) -> bool:
    """Whether a call only logs, looks something up or talks to Celery."""
    match call:
        case ast.Call(ast.Attribute(attr="retry" | "update_state")):
            return True
        case ast.Call(ast.Attribute(attr=method), [_, *_]) if method in _LOG_LEVELS:
            return isinstance(syntax.parent(call), ast.Expr)
        case ast.Call(ast.Attribute(owner, method)) if is_query(owner):
            return method not in _QUERY_WRITES
        case ast.Call(ast.Attribute(attr="get"), [ast.Constant(str() as key), *_]):
            return "/" not in key  # a dict's key, not a URL
    return source_of(call).startswith(_INCIDENTAL)


def is_query(node: ast.expr) -> bool:
    """Whether it is chained to Django's `Model.objects` or SQLAlchemy's `session.query()`."""
    while isinstance(node, ast.Attribute | ast.Call):
        if isinstance(node, ast.Attribute) and node.attr in {"objects", "query"}:
            return True
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return False


def source_of(node: ast.AST, depth: int = 0) -> str:
    """Return the import or builtin that a chain such as `md5(x).hexdigest()` starts from."""
    match node:
        case ast.Call():
            return source_of(node.func, depth)
        case ast.Attribute():
            return (owner := source_of(node.value, depth)) and f"{owner}.{node.attr}"
        case ast.Name():
            if imported := syntax.imported_as(node):
                return imported
            values = [v for v in syntax.assigned_values(node) if not syntax.is_constant(v, None)]
            # What `getattr()` or `next()` gives may be anything.
            source = source_of(values[-1], depth + 1) if values and depth < 3 else ""
            return "" if source in {"builtins.getattr", "builtins.next"} else source
    return "builtins" if isinstance(node, _LITERALS) else ""
