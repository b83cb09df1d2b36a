"""Telling a task's real work from its logging, look-ups, bookkeeping and clean-up, by name."""

import ast
import builtins
import re
from collections.abc import Iterable

from ..source import syntax
from ..source.syntax import Try

_INCIDENTAL_NAME = re.compile(
    r"""^_*(
        (is|has|should|can|to|as|log|mark|record|track|emit)_.*
      | (.*_)?(clean|cleanup|close|release|acquire|lock|unlock|status|state|progress|metrics?)(_.*)?
      | debug|info|warn|warning|error|exception|critical|log|capture_.*|retry|sleep|suppress
      | unlink|rmtree|exists|refresh_from_db|atomic|now|utcnow|total_seconds|isoformat|strftime
      | append|extend|items|keys|values|pop|setdefault|copy|format|join|split|strip|lower|upper
      | replace|startswith|endswith|encode|decode|hexdigest|md5|sha1|sha256
      | filter|exclude|first|last|count|incr|sadd|sismember|setnx
    )$""",
    re.VERBOSE,
)
_PREPARATION = re.compile(r"_*([A-Z]|(get|load|make|build|init|setup)_|(start_)?span$|closing$)")
_INCIDENTAL_OWNER = re.compile(
    r"^_*((.*_)?log|.*logger|logging|.*metrics|statsd|.*cache|redis.*|os|path|json|time|datetime|re"
    r"|uuid|kwargs|settings|span|scope)$",
    re.IGNORECASE,
)
_QUERY_WRITES = {"create", "update", "delete", "bulk_create", "bulk_update", "update_or_create"}


def work_in(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    """Getters and constructors prepare the work, unless they are all that there is."""
    calls = [call for call in syntax.calls_in(nodes) if _is_work(call) and not _is_recovery(call)]
    return [call for call in calls if not _is_preparation(call)] or calls


def _is_recovery(call: ast.Call) -> bool:
    return any(
        isinstance(above, Try) and (child in above.handlers or child in above.finalbody)
        for above, child in syntax.enclosing(call)
    )


def _is_work(call: ast.Call) -> bool:
    name = syntax.last_name(call)
    if _INCIDENTAL_NAME.match(name) or isinstance(syntax.parent(call), ast.Raise):
        return False
    if not isinstance(call.func, ast.Attribute):
        return not hasattr(builtins, name)
    owners = list(_owners(call.func))
    if "objects" in owners or "query" in owners:
        return name in _QUERY_WRITES
    return not any(map(_INCIDENTAL_OWNER.match, owners))


def _owners(node: ast.expr) -> Iterable[str]:
    """`b` and `a`, for `a.b(x).c`."""
    while isinstance(node, ast.Attribute | ast.Call):
        node = node.value if isinstance(node, ast.Attribute) else node.func
        yield syntax.last_name(node)


def _is_preparation(call: ast.Call) -> bool:
    match call:
        case ast.Call(ast.Attribute(attr="get"), [ast.Constant(str() as key), *_]):
            return "/" not in key  # a dict's key, not a URL
    return bool(_PREPARATION.match(syntax.last_name(call)))
