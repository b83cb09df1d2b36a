"""Read `[tool.retrylab]`. Each file gets the nearest pyproject.toml that has that table."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from .report import Problem
from .rules import RULE_NAMES

KEYS = ("select", "ignore", "exclude")


@dataclass(frozen=True)
class Table:
    folder: str = ""
    select: Sequence[str] = RULE_NAMES
    ignore: Sequence[str] = ()
    exclude: Sequence[str] = ()


class Settings:
    def __init__(self, exclude: Sequence[str], problems: list[Problem]) -> None:
        self._exclude = exclude  # from the command line, and so relative to the current folder
        self._problems = problems
        self._table = cache(self._find_table)

    def wants(self, rule: str, path: str) -> bool:
        table = self._table(os.path.dirname(path))
        return rule in table.select and rule not in table.ignore

    def excludes(self, path: str) -> bool:
        """Whether a pattern matches this path itself. Its parent folders are not checked."""
        table = self._table(path.rpartition(os.sep)[0])
        if table.exclude and _matches(os.path.relpath(path, table.folder), table.exclude):
            return True
        if not self._exclude:
            return False
        from_here = os.path.abspath(path).removeprefix(os.getcwd() + os.sep)
        return _matches(os.path.normpath(path), self._exclude) or _matches(from_here, self._exclude)

    def excludes_any_part(self, path: str) -> bool:
        return any(self.excludes(str(part)) for part in [Path(path), *Path(path).parents[:-1]])

    def _find_table(self, folder: str) -> Table:
        if folder != (absolute := os.path.abspath(folder)):
            return self._table(absolute)
        file = os.path.join(folder, "pyproject.toml")
        try:
            if os.path.isfile(file) and (table := _read(Path(file))):
                return table
        except (OSError, ValueError) as error:
            self._problems.append(Problem(os.path.relpath(file), str(error)))
        above = os.path.dirname(folder)
        return Table() if above == folder else self._table(above)


def _read(file: Path) -> Table | None:
    source = file.read_bytes()
    if b"retrylab" not in source.replace(b"\0", b""):  # then even a broken one is ignored
        return None
    try:
        tools = tomllib.loads(source.decode("utf-8-sig")).get("tool")
    except ValueError as error:
        raise ValueError(f"not TOML in UTF-8: {error}") from error
    if not isinstance(tools, dict) or "retrylab" not in tools:
        return None
    if not isinstance(table := tools["retrylab"], dict):
        raise ValueError("tool.retrylab must be a table: write [tool.retrylab]")
    for key, value in table.items():
        if key not in KEYS:
            raise ValueError(f"[tool.retrylab] has no key {key!r}; its keys are {', '.join(KEYS)}")
        if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            raise ValueError(f"tool.retrylab.{key} must be a list of strings, not {value!r}")
        if key != "exclude" and (unknown := [name for name in value if name not in RULE_NAMES]):
            rules = ", ".join(RULE_NAMES)
            raise ValueError(f"tool.retrylab.{key}: {unknown[0]!r} is none of the rules: {rules}")
    return Table(str(file.parent), **table)


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether a path matches any pattern.

    As in .gitignore, `/old` matches only at the top, and `**/old` at any depth.
    """
    for pattern in patterns:
        top = os.sep if pattern.startswith(("/", "**/")) and not os.path.isabs(path) else ""
        if any(fnmatch(s, os.path.normpath(pattern)) for s in (top + path, os.path.basename(path))):
            return True
    return False
