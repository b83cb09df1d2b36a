"""Turns the rules' faults into findings: located, merged, and silenced where a comment asks."""

import ast
import io
import re
import tokenize
from collections.abc import Iterable

from .report import Finding, Related
from .rules.rule import Fault, Rule
from .source import syntax

_IGNORE = re.compile(r"#\s*retrylab:\s*ignore\[([^\]]*)\]")


def findings_of(rule: Rule, faults: Iterable[Fault]) -> list[Finding]:
    """Faults with one place and one repair, as from two retries under a handler, become one."""
    groups: dict[tuple[ast.AST, str], list[Fault]] = {}
    for fault in faults:
        groups.setdefault((fault.node, fault.repair), []).append(fault)
    return [_merge(rule, group) for (node, _), group in groups.items() if not _silenced(node, rule)]


def _merge(rule: Rule, faults: list[Fault]) -> Finding:
    first = faults[0]
    notes = (Related(*_locate(node), text) for fault in faults for node, text in fault.notes)
    return Finding(
        *_locate(first.node),
        rule=rule.name,
        message=first.message,
        related=tuple(dict.fromkeys(notes)),
        repair=first.repair,
        lesson=f'"{rule.lesson}", notebooks/{rule.notebook}',
    )


def _locate(node: ast.AST) -> tuple[str, int]:
    # In a chain of calls over several lines, the line that names this one.
    line = node.func.end_lineno if isinstance(node, ast.Call) else None
    return syntax.module_of(node).path, line or syntax.position(node)[0]


def _silenced(node: ast.AST, rule: Rule) -> bool:
    text = syntax.module_of(node).text
    if not _IGNORE.search(text):
        return False
    # A formatter that wraps a long line moves its comment to the last part.
    first = _locate(node)[1]
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.start[0] < first:
            continue
        if token.type == tokenize.NEWLINE:
            break
        if token.type == tokenize.COMMENT:
            named = ",".join(_IGNORE.findall(token.string))
            if rule.name in map(str.strip, named.split(",")):
                return True
    return False
