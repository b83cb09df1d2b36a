"""Run the rules from each entry file, and give each finding its path and line."""

import ast
import gc
import multiprocessing
import sys
import threading
from dataclasses import replace

from .model import Model
from .report import Finding, Related
from .rules import ALL_RULES
from .rules.rule import Fault, Rule
from .source import syntax
from .source.project import Project

# A syntax tree takes about 40 bytes for each character of source.
MAX_PARSED_CHARACTERS = 2_000_000
STARTS_WORTH_A_FORK = 40


def findings_from(project: Project, starts: list[str]) -> list[Finding]:
    """Run every rule from each of `starts`, and merge findings with the same place and repair."""
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    search = _search_in_halves if can_fork and len(starts) >= STARTS_WORTH_A_FORK else _search
    merged: dict[tuple[str, int, str, str], Finding] = {}
    for found in search(project, starts):
        key = (found.path, found.line, found.rule, found.repair)
        first = merged.get(key, found)
        merged[key] = replace(first, related=(*dict.fromkeys(first.related + found.related),))
    return list(merged.values())


def _search_in_halves(project: Project, starts: list[str]) -> list[Finding]:
    """Search half of the files in a forked process, and half in this one."""
    first, second = starts[::2], starts[1::2]  # neighbours cost about the same
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(
        target=lambda: sender.send((_search(project, second), project.problems)), daemon=True
    )
    child.start()
    sender.close()
    found = _search(project, first)
    try:
        rest, problems = receiver.recv()
    except EOFError:  # the child was killed
        rest, problems = _search(project, second), []
    child.join()
    project.problems += problems
    return [*found, *rest]


def _search(project: Project, starts: list[str]) -> list[Finding]:
    found: list[Finding] = []
    model = Model(project)
    for path in starts:
        if project.parsed_characters > MAX_PARSED_CHARACTERS:
            project.forget_modules()
            model = Model(project)
            gc.collect()
        model.start_from(project.module(path))
        found += [_located(rule, fault) for rule in ALL_RULES for fault in rule.check(model)]
    return found


def _located(rule: Rule, fault: Fault) -> Finding:
    return Finding(
        *_locate(fault.node),
        rule=rule.name,
        message=fault.message,
        related=tuple(Related(*_locate(node), text) for node, text in fault.notes),
        repair=fault.repair,
        lesson=f'"{rule.lesson}", notebooks/{rule.notebook}',
    )


def _locate(node: ast.AST) -> tuple[str, int]:
    # In a chain of calls over several lines, the line that names this one.
    line = node.func.end_lineno if isinstance(node, ast.Call) else None
    return syntax.module_of(node).path, line or vars(node)["lineno"]
