"""The `retrylab audit` command: its arguments and its output."""

import argparse
import gc
import json
import os
import sys
from dataclasses import asdict

from . import audit
from .report import Finding, Report

# Room for code at the nesting limit in each of the helpers that a handler is followed into.
RECURSION_LIMIT = 4000
GITHUB_ANNOTATIONS = 10  # of each level, in one step
_IN_MESSAGE = {ord(character): f"%{ord(character):02X}" for character in "%\r\n"}
_IN_PROPERTY = {ord(character): f"%{ord(character):02X}" for character in "%\r\n:,"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a Python file or a folder (default: this folder)"
    )
    parser.add_argument(
        "--format", choices=list(_FORMATS), default="text", help="how to print the findings"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="GLOB",
        help="skip files and folders with this name or path; may be repeated",
    )
    parser.add_argument(
        "--force-exclude", action="store_true", help="skip an excluded file even if it is named"
    )
    parser.epilog = "Exit status: 0 clean, 1 findings, 2 something could not be audited."


def run(args: argparse.Namespace) -> int:
    """Audit the paths in `args`, print the report, and return the exit status."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    gc.disable()  # syntax trees live to the end, so searching them for garbage is wasted time
    try:
        report = audit(args.paths or ["."], args.exclude, args.force_exclude)
    finally:
        gc.freeze()
        gc.enable()
    try:
        print(_FORMATS[args.format](report), end="", flush=True)
    except BrokenPipeError:  # as under `| head`; Python would flush once more as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for problem in report.problems:
        line = f"{problem.path}: error: {problem.reason}"
        if args.format == "github":
            line = _annotation(line, title="retrylab", file=os.path.abspath(problem.path))
        print(line, file=sys.stderr)
    return report.exit_status


def _text(report: Report) -> str:
    return "\n\n".join([*map(_as_text, report.findings), _summary(report)]) + "\n"


def _json(report: Report) -> str:
    return json.dumps([_as_json(finding) for finding in report.findings], indent=2) + "\n"


def _github(report: Report) -> str:
    lines = [
        _annotation(
            _as_text(f), title=f"retrylab ({f.rule})", file=os.path.abspath(f.path), line=f.line
        )
        for f in report.findings
    ]
    if (errors := len(report.findings) + len(report.problems)) > GITHUB_ANNOTATIONS:
        lines.append(
            f"::warning title=retrylab::GitHub annotates only {GITHUB_ANNOTATIONS} of these"
            f" {errors:,} errors. The step's log has them all."
        )
    return "".join(f"{line}\n" for line in lines)


_FORMATS = {"text": _text, "json": _json, "github": _github}


def _as_text(finding: Finding) -> str:
    lines = [f"{finding.path}:{finding.line}: {finding.rule}: {finding.message}"]
    lines += [f"    {note.path}:{note.line}: {note.message}" for note in finding.related]
    lines.append(f"    repair: {finding.repair}")
    if finding.lesson:
        lines.append(f"    lesson: {finding.lesson}")
    return "\n".join(lines)


def _as_json(finding: Finding) -> dict[str, object]:
    lesson = f" Lesson: {finding.lesson}" if finding.lesson else ""
    return {
        "path": finding.path,
        "line": finding.line,
        "rule": finding.rule,
        "message": f"{finding.message} Repair: {finding.repair}{lesson}",
        "related": [asdict(note) for note in finding.related],
    }


def _annotation(message: str, **properties: object) -> str:
    """Format an error as a GitHub Actions workflow command."""
    listed = ",".join(f"{k}={str(v).translate(_IN_PROPERTY)}" for k, v in properties.items())
    return f"::error {listed}::{message.translate(_IN_MESSAGE)}"


def _summary(report: Report) -> str:
    summary = f"{_count(len(report.findings), 'finding')} in {_count(report.file_count, 'file')}."
    summary += f" Recognised {_count(report.task_count, 'task')}."
    if report.problems:
        summary += f" Incomplete: {_count(len(report.problems), 'path')} could not be audited."
    return summary


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
