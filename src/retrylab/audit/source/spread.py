"""How far a name spreads through imports, judged from text so that no file is parsed for it."""

import os
import re
from collections.abc import Iterator

from .layout import stem_of
from .project import Project

_FROM_IMPORT = re.compile(r"from[ \t]+([\w.]+)[ \t]+import\b\s*(\([^)]*\)|(?:\\\n|.)*)")
_PLAIN_IMPORT = re.compile(r"import (?<![\w.] import )(.*)")
_BEFORE_ALIAS = re.compile(r"\s*(\w+)\s*(?::[^=]*)?=\s*[\w.]*$")
_BEFORE_BASE = re.compile(r"class (\w+)\([^):]*$")
_FUNCTION = re.compile(r"\ndef (\w+)")


def spread(project: Project, path: str, name: str, as_class: bool) -> list[tuple[str, str]]:
    """Every (file, name) that may stand for a top-level name. It errs towards too many.

    With `as_class`, so do a subclass, an instance and a function that returns one.
    """
    found = {(path, name): None}
    pending = [(path, name)]
    while pending:
        path, name = pending.pop()
        aliases = [(path, alias) for alias in _aliases(project.text(path), name, as_class)]
        for place in [*aliases, *((user, name) for user in _importers(project, path, name))]:
            if place not in found:
                found[place] = None
                pending.append(place)
    return list(found)


def _importers(project: Project, path: str, name: str) -> Iterator[str]:
    stem = stem_of(path)
    module = os.path.basename(stem)
    for user in dict.fromkeys(project.importers(name, stem) + project.importers(module, stem)):
        text = project.text(user)
        if user not in project.star_importers and name not in text:
            continue
        sources = []
        for source, imported in _FROM_IMPORT.findall(text):
            if name in imported or "*" in imported:
                sources.append(source)
            if module in imported and f".{name}" in text:
                sources.append(source + module if source.endswith(".") else f"{source}.{module}")
        if f".{name}" in text:
            sources += re.findall(r"[\w.]+", " ".join(_PLAIN_IMPORT.findall(text)))
        if any(project.layout.locate(source, user) == stem for source in set(sources)):
            yield user


def _aliases(text: str, name: str, as_class: bool) -> Iterator[str]:
    for match in re.finditer(rf"{name}\b(?<!\w{name})(?: as (\w+)|(\())?", text):
        renamed, called = match.groups()
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        if renamed:
            yield renamed
        elif (as_class or not called) and (alias := _BEFORE_ALIAS.match(line)):
            if not (as_class and line[0].isspace()):  # a local instance stays in its module
                yield alias[1]
        elif as_class and line.strip() == "return":
            yield from _FUNCTION.findall(text, 0, match.start())[-1:]
        elif as_class:
            yield from _BEFORE_BASE.findall(text, max(0, match.start() - 300), match.start())
