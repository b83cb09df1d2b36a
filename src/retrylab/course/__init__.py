"""What a lesson needs beside its notebook, in one module for each lesson.

A notebook names these as "lesson/name": "swallowed-retry/what-get-returns" is the variable
`what_get_returns` in `swallowed_retry.py`. A team's own modules are in a folder, and come first.
"""

import functools
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from retrylab.course.model import Lesson
from retrylab.errors import LabError

T = TypeVar("T")


def find(name: str, kind: type[T], modules: Path | None = None) -> T:
    """Return the question, explorer or exercise that a notebook calls "lesson/name"."""
    slug = name.replace("_", "-").partition("/")[0]
    # Ours too: a copy may hold a lesson of ours that has the name of one of the team's.
    known = defined(slug, kind) | defined(slug, kind, modules)
    if name.replace("_", "-") not in known:
        remedy = f"this lesson has {', '.join(known)}" if known else 'write it as "lesson/name"'
        raise LabError(f"There is no {kind.__name__.lower()} named {name!r}: {remedy}.")
    return known[name.replace("_", "-")]


def defined(slug: str, kind: type[T], modules: Path | None = None) -> dict[str, T]:
    """Return each object of this class in a lesson's module, by its name in notebooks."""
    stem = slug.replace("-", "_")
    if modules and (own := modules / f"{stem}.py").is_file():
        module = _load(own, own.read_bytes())
    elif is_shipped(stem):
        module = importlib.import_module(f"{__name__}.{stem}")
    else:
        return {}
    members = vars(module).items()
    return {f"{slug}/{k}".replace("_", "-"): v for k, v in members if isinstance(v, kind)}


def is_shipped(stem: str) -> bool:
    return stem.isidentifier() and importlib.util.find_spec(f"{__name__}.{stem}") is not None


def was_dropped(name: str, modules: Path | None = None) -> bool:
    slug, _, item = name.replace("_", "-").partition("/")
    lesson = defined(slug, Lesson, modules).get(f"{slug}/lesson")
    return lesson is not None and item in lesson.dropped


@functools.cache  # by its source too, so that an author's edit needs no new kernel
def _load(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"{__name__}.own_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # a dataclass looks its module up
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise LabError(fault_in(path, error)) from error
    return module


def fault_in(module: Path, error: Exception) -> str:
    """Describe an exception from a lesson's module in one sentence, with its line."""
    frames = traceback.extract_tb(error.__traceback__)
    line = next((each.lineno for each in reversed(frames) if each.filename == str(module)), None)
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename == str(module):
        line, text = error.lineno, error.msg
    if isinstance(error, ModuleNotFoundError):
        text += ". A lesson's module can import only what is installed, and no file of yours"
    where = f"{module.parent.name}/{module.name}" + (f", line {line}" if line else "")
    if isinstance(error, LabError):
        return f"{where}: {text}"
    return f"{where}{',' if line else ''} raises {type(error).__name__}: {text.rstrip('.')}."
