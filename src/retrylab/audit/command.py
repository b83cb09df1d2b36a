"""The `retrylab audit` command: its arguments and its output."""

import argparse
import gc
import json
import sys
from dataclasses import asdict

from . import audit
from .report import Finding, Report

# Room for code at the nesting limit in each of the helpers that a handler is followed into.
RECURSION_LIMIT = 4000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a Python file or a folder")
    parser.add_argument(
        "--format", choices=["text", "json"], default="text", help="how to print the findings"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="GLOB",
        help="skip files and folders with this name or path; may be repeated",
    )
    parser.epilog = "Exit status: 0 clean, 1 findings, 2 something could not be audited."


def run(args: argparse.Namespace) -> int:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    gc.disable()  # syntax trees live to the end, so searching them for garbage is wasted time
    try:
        report = audit(args.paths, args.exclude)
    finally:
        gc.freeze()
        gc.enable()
    if args.format == "json":
        print(json.dumps([_as_json(finding) for finding in report.findings], indent=2))
    else:
        text = "\n\n".join([*map(_as_text, report.findings), _summary(report)])
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    for problem in report.problems:
        print(f"{problem.path}: error: {problem.reason}", file=sys.stderr)
    return report.exit_status


def _as_text(finding: Finding) -> str:
    lines = [f"{finding.path}:{finding.line}: {finding.rule}: {finding.message}"]
    lines += [f"    {note.path}:{note.line}: {note.message}" for note in finding.related]
    lines += [f"    repair: {finding.repair}", f"    lesson: {finding.lesson}"]
    return "\n".join(lines)


def _as_json(finding: Finding) -> dict[str, object]:
    return {
        "path": finding.path,
        "line": finding.line,
        "rule": finding.rule,
        "message": f"{finding.message} Repair: {finding.repair} Lesson: {finding.lesson}",
        "related": [asdict(note) for note in finding.related],
    }


def _summary(report: Report) -> str:
    summary = f"{_count(len(report.findings), 'finding')} in {_count(report.file_count, 'file')}."
    if report.problems:
        summary += f" Incomplete: {_count(len(report.problems), 'path')} could not be audited."
    return summary


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
