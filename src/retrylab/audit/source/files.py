"""Which files a list of paths stands for."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch

from ..report import Problem

NEVER_SOURCE = {"__pycache__", "node_modules", "site-packages"}
UNLESS_A_PACKAGE = {"_build", "build", "dist", "venv"}
ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}


def python_files(
    paths: Sequence[str], exclude: Sequence[str], problems: list[Problem]
) -> list[str]:
    """Each file once, spelled as it was given or beneath a folder that was given."""
    spellings: dict[str, str] = {}
    for path in paths:
        found = list(_beneath(path, exclude, problems))
        if not found:
            reason = "no Python files" if os.path.exists(path) else "no such file or folder"
            problems.append(Problem(path, reason))
        for real_path, spelling in found:
            spellings.setdefault(real_path, spelling)
    return list(spellings.values())


def _beneath(
    top: str, exclude: Sequence[str], problems: list[Problem]
) -> Iterator[tuple[str, str]]:
    """Yield (real path, spelling). Links wait until last, so that a file keeps its own name."""
    pending = deque([(os.path.realpath(top), top)])
    visited: set[str] = set()
    while pending:
        real_path, path = pending.popleft()
        if not os.path.isdir(path):
            if path.endswith(".py") and os.path.lexists(path):
                yield real_path, path
            continue
        if real_path in visited:
            continue
        visited.add(real_path)
        try:
            entries = {entry.name: entry for entry in os.scandir(path)}
        except OSError as error:
            problems.append(Problem(path, f"cannot list: {error.strerror}"))
            continue
        if path != top and _is_generated(os.path.basename(path), set(entries)):
            continue
        for name, entry in sorted(entries.items()):
            if name.startswith(".") or (exclude and _is_excluded(entry, exclude)):
                continue
            if entry.is_symlink():
                pending.append((os.path.realpath(entry.path), entry.path))
            elif entry.is_dir():
                pending.appendleft((real_path + os.sep + name, entry.path))
            elif name.endswith(".py"):
                yield real_path + os.sep + name, entry.path


def _is_generated(folder: str, contents: set[str]) -> bool:
    return (
        folder in NEVER_SOURCE
        or (folder in UNLESS_A_PACKAGE and "__init__.py" not in contents)
        or not ENVIRONMENT_MARKERS.isdisjoint(contents)
    )


def _is_excluded(entry: os.DirEntry[str], patterns: Sequence[str]) -> bool:
    path = os.path.normpath(entry.path)
    return any(
        fnmatch(entry.name, pattern) or fnmatch(path, os.path.normpath(pattern))
        for pattern in patterns
    )
