"""Resolve imports to files, from the layout of the folders."""

import os
import sys
from collections import defaultdict
from functools import cache

# A project's own celery.py must not be mistaken for the library.
_ALWAYS_EXTERNAL = sys.stdlib_module_names | {"celery"}


def stem_of(path: str) -> str:
    """Return a module's path without its ending: `/a/b` for `/a/b.py` and `/a/b/__init__.py`."""
    return os.path.abspath(path).removesuffix(".py").removesuffix(os.sep + "__init__")


class Layout:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}  # stem -> path
        self.stems: set[str] = set()  # of files, and of the folders above them
        self._folders_holding: dict[str, list[str]] = defaultdict(list)  # by the name they hold
        self._roots = cache(self._find_roots)
        self.locate = cache(self._locate)
        self.reach = cache(self._reach)

    def add(self, stem: str, path: str) -> None:
        self.files[stem] = path
        while stem not in self.stems:
            self.stems.add(stem)
            stem, name = os.path.split(stem)
            self._folders_holding[name].append(stem)

    def import_root(self, dotted: str, importer: str) -> str | None:
        """Return the nearest folder in which `import dotted` would be found."""
        here = os.path.abspath(importer)
        roots = self._roots(dotted)
        if "." not in dotted:  # `import redis` does not mean some package's redis.py
            own = os.sep + dotted + os.sep
            roots = [r for r in roots if r not in self.files or here.startswith(r + own)]
        folder = here
        while len(roots) > 1 and folder != (above := os.path.dirname(folder)):
            folder, prefix = above, os.path.join(above, "")
            if beneath := [root for root in roots if root == folder or root.startswith(prefix)]:
                return min(beneath, key=len)
        return roots[0] if roots else None

    def _find_roots(self, dotted: str) -> list[str]:
        parts = dotted.split(".")
        folders = [] if parts[0] in _ALWAYS_EXTERNAL else self._folders_holding.get(parts[0], [])
        return [folder for folder in folders if os.path.join(folder, *parts) in self.stems]

    def _locate(self, source: str, importer: str) -> str | None:
        """Return the stem that `from source import ...` reads, if it is among the files."""
        dotted = source.lstrip(".")
        if levels := len(source) - len(dotted):
            root: str | None = os.path.abspath(os.path.join(importer, *[os.pardir] * levels))
        else:
            root = self.import_root(dotted, importer)
        stem = root and os.path.normpath(os.path.join(root, *dotted.split(".")))
        return stem if stem in self.stems else None

    def top_package(self, stem: str) -> str:
        while (above := os.path.dirname(stem)) in self.files and above != stem:
            stem = above
        return stem

    def _reach(self, path: str) -> str:
        """Return the prefix of every path that can import this file.

        It is empty unless there are several copies of the package, each with its own importers.
        """
        stem = stem_of(path)
        root = os.path.dirname(top := self.top_package(stem))
        dotted = os.path.relpath(stem, root).replace(os.sep, ".")
        rivals = [r for r in self._roots(dotted) if r != root and r not in self.files]
        if top == stem or not rivals:
            return ""
        fork = max((os.path.commonpath([root, rival]) for rival in rivals), key=len)
        if fork == root:
            return ""
        return os.path.join(fork, os.path.relpath(root, fork).split(os.sep)[0])
