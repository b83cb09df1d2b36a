"""All the files under audit. Each is screened as bytes; few are ever parsed."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from importlib.util import decode_source

from ..report import Problem
from .module import Module, Refused, read

_IMPORTED = re.compile(rb"import[ \t(\\](?:[ \t]*\([^)]*\)|.*(?:(?<=\\)\n.*|(?<=\\\r)\n.*)*)")
_STAR_SOURCE = re.compile(rb"from[ \t]+(\S+)[ \t]+import[ \t]*\*")
_NON_ASCII = re.compile(rb"[\x80-\xff]+")
_ONLY_WORDS = bytes(c if chr(c).isalnum() or c in b"_?" else 32 for c in range(256))

# A project's own celery.py must not be mistaken for the library.
_ALWAYS_EXTERNAL = sys.stdlib_module_names | {"celery"}


def stem_of(path: str) -> str:
    """A module's place, whether file or package: `/a/b` for `/a/b.py` and `/a/b/__init__.py`."""
    return os.path.abspath(path).removesuffix(".py").removesuffix(os.sep + "__init__")


def _words(source: bytes) -> list[bytes]:
    # One placeholder for non-ASCII letters makes a name the same under any coding line.
    if not source.isascii():
        source = _NON_ASCII.sub(b"?", source)
    return source.translate(_ONLY_WORDS).split()


class Project:
    def __init__(
        self, paths: Iterable[str], is_seed: Callable[[bytes], bool], problems: list[Problem]
    ) -> None:
        self.problems = problems
        self.seeds: list[str] = []
        self.files: dict[str, str] = {}  # stem -> path
        self._importers: dict[bytes, list[str]] = defaultdict(list)
        self._stems: set[str] = set()  # of files, and of the folders above them
        self._stems_by_name: dict[str, list[str]] = defaultdict(list)
        self._texts: dict[str, str] = {}
        self._modules: dict[str, Module | None] = {}
        for path in paths:
            try:
                self._screen(path, read(path), is_seed)
            except Refused as refusal:
                problems.append(Problem(path, str(refusal)))

    def _screen(self, path: str, source: bytes, is_seed: Callable[[bytes], bool]) -> None:
        # Null bytes mean UTF-16 or the like, in which no search would match.
        if b"\0" in source or is_seed(source):
            self.seeds.append(path)
        imported = b" ".join(_IMPORTED.findall(source))
        if b"*" in imported:
            imported = b" ".join([imported, *_STAR_SOURCE.findall(source)])
        for word in set(_words(imported)):
            self._importers[word].append(path)
        stem = stem_of(path)
        self.files[stem] = path
        while stem not in self._stems:
            self._stems.add(stem)
            stem, name = os.path.split(place := stem)
            self._stems_by_name[name].append(place)

    def importers(self, name: str) -> list[str]:
        """The files that may import something called `name`, or everything from it."""
        return [path for word in _words(name.encode()) for path in self._importers.get(word, [])]

    def has(self, stem: str) -> bool:
        return stem in self._stems

    def import_root(self, dotted: str, importer: str) -> str | None:
        """The folder that `import dotted` would be found in: the nearest, if there are several."""
        first, *rest = dotted.split(".")
        if first in _ALWAYS_EXTERNAL:
            return None
        here = os.path.abspath(importer)
        roots = [
            os.path.dirname(stem)
            for stem in self._stems_by_name.get(first, [])
            if self.has(os.sep.join([stem, *rest])) and (rest or self._is_importable(stem, here))
        ]
        return max(
            roots,
            key=lambda root: (len(os.path.commonpath([root, here])), -len(root)),
            default=None,
        )

    def _is_importable(self, stem: str, importer: str) -> bool:
        """A lone name such as `redis` does not mean some package's `redis.py`."""
        folder = os.path.dirname(stem)
        return folder not in self.files or importer.startswith(stem + os.sep)

    def text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = ""
            try:
                self._texts[path] = decode_source(read(path))
            except (Refused, SyntaxError, ValueError, LookupError) as error:
                reason = f"cannot decode: {error}; save it as UTF-8 or correct its coding line"
                self.problems.append(Problem(path, reason))
        return self._texts[path]

    def module(self, path: str) -> Module | None:
        if path not in self._modules:
            self._modules[path] = None
            try:
                self._modules[path] = Module(path, self.text(path))
            except Refused as refusal:
                self.problems.append(Problem(path, str(refusal)))
        return self._modules[path]
