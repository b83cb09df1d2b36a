"""Run the rules from each entry file, and give each finding its path and line."""

import ast
import gc
import multiprocessing
import signal
import sys
import threading
from dataclasses import replace

from .model import Model
from .prefilter import Hint
from .report import Finding, Related
from .rules import RULES
from .rules.rule import Fault, Rule
from .source import syntax
from .source.project import Project

# A syntax tree takes about 40 bytes for each character of source.
MAX_PARSED_CHARACTERS = 2_000_000
STARTS_WORTH_A_FORK = 40

Search = tuple[list[Finding], set[tuple[str, int]]]  # with the path and line of each task


def findings_from(project: Project, starts: set[str]) -> Search:
    """Run every rule from each of `starts`, and merge findings with the same place and repair."""
    paths = sorted(starts) + sorted({*project.files_with[Hint.DECLARES_A_TASK]} - starts)
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    search = _search_in_halves if can_fork and len(paths) >= STARTS_WORTH_A_FORK else _search
    findings, tasks = search(project, paths, starts)
    merged: dict[tuple[str, int, str, str], Finding] = {}
    for found in findings:
        key = (found.path, found.line, found.rule, found.repair)
        first = merged.get(key, found)
        merged[key] = replace(first, related=(*dict.fromkeys(first.related + found.related),))
    return list(merged.values()), tasks


def _search_in_halves(project: Project, paths: list[str], starts: set[str]) -> Search:
    """Search half of the files in a forked process, and half in this one."""
    first, second = paths[::2], paths[1::2]  # neighbours cost about the same
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def search_second_half() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C prints no traceback here
        sender.send((_search(project, second, starts), project.problems))

    child = context.Process(target=search_second_half, daemon=True)
    child.start()
    sender.close()
    found, tasks = _search(project, first, starts)
    try:
        (rest, more_tasks), problems = receiver.recv()
    except EOFError:  # the child was killed
        (rest, more_tasks), problems = _search(project, second, starts), []
    child.join()
    project.problems += problems
    return found + rest, tasks | more_tasks


def _search(project: Project, paths: list[str], starts: set[str]) -> Search:
    """List these files' tasks and any made through them, and check those among `starts`."""
    found: list[Finding] = []
    tasks = set()
    model, pending = Model(project), list(paths)
    listed = starts.union(project.files_with[Hint.DECLARES_A_TASK])
    for path in pending:
        if project.parsed_characters > MAX_PARSED_CHARACTERS:
            project.forget_modules()
            model = Model(project)
            gc.collect()
        module = project.module(path)
        if path in starts:
            model.start_from(module)
            found += [_located(rule, fault) for rule in RULES for fault in rule.check(model)]
        tasks |= {(path, task.lineno) for task in filter(model.tasks.is_task, module.functions)}
        pending += sorted({*model.tasks.files_using_makers(module)}.difference(listed, pending))
    return found, tasks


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
