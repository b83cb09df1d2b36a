"""Finds Celery retry and result mistakes in Python source, without importing or running it."""

import os
from collections.abc import Iterable, Sequence

from .findings import findings_from
from .ignores import ignores_in
from .prefilter import Hint, hints_in
from .report import Finding, Problem, Related, Report
from .rules import RULE_NAMES
from .settings import Settings
from .source.files import ALL_EXCLUDED, projects_around, python_files
from .source.project import Project

__all__ = ["Finding", "Problem", "Related", "Report", "audit"]


def audit(
    paths: Iterable[str | os.PathLike[str]],
    exclude: Sequence[str] = (),
    force_exclude: bool = False,
) -> Report:
    """Audit these files and folders, following calls through the rest of their project.

    With `force_exclude`, a file that is named is treated like one that was found in a folder.
    """
    problems: list[Problem] = []
    settings = Settings(exclude, problems)
    named = [os.fspath(path) for path in paths]
    if force_exclude:
        named = [path for path in named if not settings.excludes_any_part(path)]
    files = python_files(named, settings.excludes, problems)
    if force_exclude:
        problems[:] = [problem for problem in problems if problem.reason != ALL_EXCLUDED]
    around = python_files(projects_around(named if files else []), settings.excludes, [])
    project = Project((around | files).values(), hints_in)
    audited = set(files.values())
    by_name = audited.intersection(named)

    # A file that was asked for by name is never called clean without being parsed.
    starts = {*project.files_with[Hint.ENTRY_POINT], *(() if force_exclude else by_name)}
    found, tasks = findings_from(project, starts)
    commented = map(project.module, project.files_with[Hint.COMMENT])
    ignores = [ignore for module in commented for ignore in ignores_in(module.path, module.text)]
    for problem in list(project.problems):
        if problem.path in audited or any(project.imports(f, problem.path) for f in audited):
            problems.append(problem)

    findings = [f for f in found if not any(ignore.silences(f) for ignore in ignores)]
    for ignore in ignores:
        # A file that could not be read may hold what the comment is there for.
        may_be_needed = problems and ignore.rule in RULE_NAMES
        if not may_be_needed and not any(map(ignore.silences, found)):
            findings.append(ignore.as_finding())
    wanted = [
        finding
        for finding in findings
        if _concerns(finding, audited, by_name, project)
        and settings.wants(finding.rule, finding.path)
    ]
    task_count = sum(path in audited for path, _ in tasks)
    return Report(sorted(wanted), sorted(set(problems)), len(files), task_count)


def _concerns(finding: Finding, audited: set[str], by_name: set[str], project: Project) -> bool:
    """Whether a finding belongs in the report on the audited paths.

    A folder gets the findings in code that it uses. A named file also gets those in code that uses
    it.
    """
    passes_through = audited.intersection(note.path for note in finding.related)
    if finding.path in audited or not by_name.isdisjoint(passes_through):
        return True
    return bool(passes_through) and not any(
        project.imports(finding.path, p) for p in passes_through
    )
