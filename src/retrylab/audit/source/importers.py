"""Find the files that can reach a name through imports, without parsing them."""

import re
from collections.abc import Iterator

from ..reachable import reachable
from .project import Project

Place = tuple[str, str]  # a file, and a name in it

_BEFORE_ALIAS = re.compile(r"\s*(\w+)\s*(?::[^=]*)?=\s*[\w.]*$")
_BEFORE_BASE = re.compile(r"class (\w+)\([^):]*$")
_USE = re.compile(r"\b(\w+)(?: as (\w+)|(\())?")
_FUNCTION = re.compile(r"\n(?:async )?def (\w+)")


def places_for(project: Project, path: str, name: str, as_class: bool = False) -> Iterator[Place]:
    """Yield each file and name that may refer to a top-level name. It errs towards too many.

    With `as_class`, include subclasses, instances and functions that return an instance.
    """

    def next_places(place: Place) -> Iterator[Place]:
        path, name = place
        yield from ((user, name) for user in project.importers(name, path))
        yield from ((path, alias) for alias in _aliases(project.text(path), name, as_class))

    return reachable([(path, name)], next_places)


def _aliases(text: str, name: str, as_class: bool) -> Iterator[str]:
    start = -1
    while (start := text.find(name, start + 1)) >= 0:  # a pattern for each name costs too much
        match = _USE.match(text, start)
        if not match or match[1] != name:
            continue
        _, renamed, called = match.groups()
        line = text[text.rfind("\n", 0, start) + 1 : start]
        if renamed:
            yield renamed
        elif (as_class or not called) and (alias := _BEFORE_ALIAS.match(line)):
            if not (as_class and line[0].isspace()):  # a local instance stays in its module
                yield alias[1]
        elif as_class and line.strip() == "return":
            yield from _FUNCTION.findall(text, 0, start)[-1:]
        elif as_class:
            yield from _BEFORE_BASE.findall(text, max(0, start - 300), start)
