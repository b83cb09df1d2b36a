"""Find the Python files under a list of paths, and the projects that they belong to."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..report import Problem
from . import git

NEVER_SOURCE = {"__pycache__", "node_modules", "site-packages"}
ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}
USUALLY_GENERATED = {"_build", "build", "dist", "venv"}
ALL_EXCLUDED = "every Python file in it is excluded"

Excluded = Callable[[str], bool]


def python_files(
    paths: Iterable[str], excluded: Excluded, problems: list[Problem]
) -> dict[str, str]:
    """Map the real path of each Python file to its spelling under the given paths."""
    spellings: dict[str, str] = {}
    for path in paths:
        found = list(_files_under(path, excluded, problems))
        if not found:
            reason = "no Python files" if os.path.exists(path) else "no such file or folder"
            if any(_files_under(path, lambda _: False, [])):
                reason = ALL_EXCLUDED
            problems.append(Problem(path, reason))
        for real_path, spelling in found:
            spellings.setdefault(real_path, spelling)
    return spellings


def projects_around(paths: list[str]) -> list[str]:
    """Return the top folder of each path's project, unless it is among the paths."""
    folders = {path if os.path.isdir(path) else os.path.dirname(path) for path in paths}
    given = set(map(os.path.abspath, paths))
    roots = {}
    for folder in sorted(folders):
        root = _project_of(Path(os.path.abspath(folder)))
        if root and root not in given:
            roots[root] = root if os.path.isabs(folder) else os.path.relpath(root)
    return list(roots.values())


def _project_of(folder: Path) -> str | None:
    # These hold many things that have nothing to do with each other.
    too_wide = {Path(os.path.expanduser("~")), Path(tempfile.gettempdir()), Path(folder.anchor)}
    upward = [f for f in (folder, *folder.parents) if f not in too_wide]
    candidates = [
        *(f for f in upward if os.path.exists(f / ".git")),
        *(f for f in upward if os.path.exists(f / "pyproject.toml")),
        *(f for f in upward if f == Path.cwd()),
        *(f for f in upward if not os.path.exists(f.parent / "__init__.py")),
    ]
    return next((str(f) for f in candidates if folder not in too_wide), None)


def _files_under(
    top: str, excluded: Excluded, problems: list[Problem]
) -> Iterator[tuple[str, str]]:
    """Yield the real path and the spelling of each Python file under `top`.

    Links are followed last, so that a file keeps its own name.
    """
    pending: deque[tuple[str, str, dict[str, bool] | None]] = deque()
    pending.append((os.path.realpath(top), top, None))
    visited: set[str] = set()
    while pending:
        real_path, path, kept = pending.popleft()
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
        tracked = kept and kept[real_path]
        if kept is None or ".git" in entries:
            kept = git.not_ignored(real_path)
        if path != top and not tracked and _is_generated(path, set(entries), in_git=bool(kept)):
            continue
        for name, entry in sorted(entries.items()):
            real_entry = real_path + os.sep + name
            if kept and real_entry not in kept:
                continue
            if (name.startswith(".") and not kept.get(real_entry)) or excluded(entry.path):
                continue
            if entry.is_symlink():
                pending.append((os.path.realpath(entry.path), entry.path, None))
            elif entry.is_dir():
                pending.appendleft((real_entry, entry.path, kept))
            elif name.endswith(".py"):
                yield real_entry, entry.path


def _is_generated(path: str, contents: set[str], in_git: bool) -> bool:
    name = os.path.basename(path)
    if name in NEVER_SOURCE or not ENVIRONMENT_MARKERS.isdisjoint(contents):
        return True
    return not in_git and name in USUALLY_GENERATED and "__init__.py" not in contents
