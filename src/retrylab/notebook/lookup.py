"""Find what a cell names, among our lessons and those of the team whose course this is."""

from pathlib import Path
from typing import TypeVar

from retrylab import course
from retrylab.learner.snapshot import modules_for

T = TypeVar("T")

# Once, because a later cell may change the working directory.
MODULES = modules_for(Path.cwd())


def find(name: str, kind: type[T]) -> T:
    return course.find(name, kind, MODULES)


def was_dropped(name: str) -> bool:
    return course.was_dropped(name, MODULES)
