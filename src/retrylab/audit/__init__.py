"""Finds Celery retry and result mistakes in Python source, without importing or running it."""

import os
from collections.abc import Iterable, Sequence

from .findings import findings_of
from .model import Model
from .report import Finding, Problem, Related, Report
from .rules import RULES, could_start_a_finding
from .source.files import python_files
from .source.project import Project

__all__ = ["Finding", "Problem", "Related", "Report", "audit"]


def audit(paths: Iterable[str | os.PathLike[str]], exclude: Sequence[str] = ()) -> Report:
    """Audit these files and folders together, as one body of code."""
    named = [os.fspath(path) for path in paths]
    problems: list[Problem] = []
    files = python_files(named, exclude, problems)
    project = Project(files, could_start_a_finding, problems)
    # A file that was asked for by name is never called clean without being parsed.
    starts = sorted({*project.seeds, *set(named).intersection(project.layout.files.values())})
    model = Model(project, [module for path in starts if (module := project.module(path))])
    findings = [finding for rule in RULES for finding in findings_of(rule, rule.check(model))]
    return Report(sorted(findings), sorted(set(problems)), len(files))
