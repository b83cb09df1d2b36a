"""Index all the files under audit by their bytes, and parse them on demand."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.util import decode_source
from itertools import accumulate

from ..report import Problem
from .layout import Layout, stem_of
from .module import Module, Unauditable, read

# The rest of the statement, over brackets with comments in them and over continued lines.
_IMPORT_NAMES = r"import\b[ \t]*(\([^)#]*(?:#.*\n[^)#]*)*\)|(?:.*\\\r?\n)*.*)"
_IMPORTED = re.compile(_IMPORT_NAMES.encode())
_IMPORT = re.compile(r"\n[ \t]*+(?:try: *)?(?:from +([\w.]+) +)?" + _IMPORT_NAMES)
_STAR_SOURCE = re.compile(rb"from[ \t]+(\S+)[ \t]+import[ \t]*\*")
_NON_ASCII = re.compile(rb"[\x80-\xff]+")
_ONLY_WORDS = bytes(c if chr(c).isalnum() or c in b"_?" else ord(" ") for c in range(256))


def _words(source: bytes) -> list[bytes]:
    # One placeholder for non-ASCII letters makes a name the same under any coding line.
    if not source.isascii():
        source = _NON_ASCII.sub(b"?", source)
    return source.translate(_ONLY_WORDS).split()


def _modules_in(source: str, names: str) -> Iterator[str]:
    """Yield each name in an import that may be a module: `a` and `a.b` for `from a import b`."""
    yield source
    prefix = f"{source}." if source.strip(".") else source
    for dotted in re.findall(r"[\w.]+", names):
        yield from (prefix + part for part in accumulate(dotted.split("."), "{}.{}".format))


class Project:
    def __init__(self, paths: Iterable[str], hints_in: Callable[[bytes], Iterable[str]]) -> None:
        self.problems: list[Problem] = []
        self.files_with: dict[str, list[str]] = defaultdict(list)  # the files with each hint
        self.parsed_characters = 0
        self._star_importers: set[str] = set()
        self._importers: dict[bytes, list[str]] = defaultdict(list)
        self._statements = cache(lambda path: _IMPORT.findall("\n" + self.text(path)))
        self.importers = cache(self._find_importers)
        self.text = cache(self._decode)
        self.module = cache(self._parse)
        self.layout = Layout()
        self._stems = {path: stem_of(path) for path in sorted(paths)}
        for path, stem in self._stems.items():
            self.layout.add(stem, path)
            try:
                source = read(path)
            except Unauditable as refusal:
                self.problems.append(Problem(path, str(refusal)))
                continue
            self._index_imports(source, path)
            for hint in hints_in(source):
                self.files_with[hint].append(path)

    def _index_imports(self, source: bytes, importer: str) -> None:
        imported = b" ".join(_IMPORTED.findall(source))
        if b"*" in imported:
            self._star_importers.add(importer)
            imported = b" ".join([imported, *_STAR_SOURCE.findall(source)])
        for word in set(_words(imported)):
            self._importers[word].append(importer)

    def _find_importers(self, name: str, path: str) -> list[str]:
        """Return the files that import the module at `path`, and that may use `name`."""
        reach = self.layout.reach(path)
        words = _words(f"{name} {os.path.basename(self._stems[path])}".encode())
        users = (u for w in words for u in self._importers[w] if self._stems[u].startswith(reach))
        return [u for u in dict.fromkeys(users) if self.may_hold(u, name) and self.imports(u, path)]

    def files_near(self, hint: str, path: str) -> list[str]:
        """Return the files with this hint, except those in another copy of a package."""
        here = os.path.abspath(path)
        return [file for file in self.files_with[hint] if here.startswith(self.layout.reach(file))]

    def may_hold(self, path: str, name: str) -> bool:
        """Whether a file may define or import `name`."""
        return path in self._star_importers or name in self.text(path)

    def imports(self, importer: str, path: str) -> bool:
        """Whether `importer` imports the module at `path` or anything from it, without parsing."""
        stem = self._stems[path]
        name = os.path.basename(stem)
        return any(
            self.layout.locate(dotted, importer) == stem
            for source, names in self._statements(importer)
            if name in source or name in names or source.endswith(".")
            for dotted in _modules_in(source, names)
        )

    def forget_modules(self) -> None:
        for kept in (self._statements, self.text, self.module):
            kept.cache_clear()
        self.parsed_characters = 0

    def _decode(self, path: str) -> str:
        try:
            return decode_source(read(path))
        except Unauditable as refusal:
            reason = str(refusal)
        except (SyntaxError, ValueError, LookupError) as error:
            reason = f"cannot decode: {error}; save it as UTF-8 or correct its coding line"
        self.problems.append(Problem(path, reason))
        return ""

    def _parse(self, path: str) -> Module:
        """Parse a file. If that fails, record a problem and return an empty module."""
        self.parsed_characters += len(self.text(path))
        try:
            return Module(path, self.text(path))
        except Unauditable as refusal:
            self.problems.append(Problem(path, str(refusal)))
            return Module(path, "")
