"""Find what a cell names, among our lessons and those of the team whose course this is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from retrylab import course
from retrylab.errors import LabError
from retrylab.learner.snapshot import modules_for

T = TypeVar("T")

# Once, because a later cell may change the working directory.
MODULES = modules_for(Path.cwd())


def find(name: str, kind: type[T]) -> T:
    return course.find(name, kind, MODULES)


def was_dropped(name: str) -> bool:
    return course.was_dropped(name, MODULES)


@contextmanager
def naming_faults_of_modules() -> Iterator[None]:
    """A bug in a team's explorer or grader is told as that, and not as the cell's."""
    try:
        yield
    except Exception as error:
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if (file := Path(frame.filename)).parent == MODULES:
                raise LabError(course.fault_in(file, error)) from error
        raise
