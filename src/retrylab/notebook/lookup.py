"""Find what a cell names, among our lessons and those of the team whose course this is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from markupsafe import Markup

from retrylab import course
from retrylab.draw.markup import Figure, prose
from retrylab.errors import LabError
from retrylab.learner.snapshot import modules_for

T = TypeVar("T")

# Once, because a later cell may change the working directory.
MODULES = modules_for(Path.cwd())


def find(name: str, kind: type[T]) -> T:
    return course.find(name, kind, MODULES)


def note_if_dropped(name: str, kind: str) -> Figure | None:
    """Explain a name that only an older notebook calls. It is no error, so that Run All goes on."""
    if not course.was_dropped(name, MODULES):
        return None
    lesson = name.replace("_", "-").partition("/")[0]
    text = (
        f"This {kind} is not in the lesson's new version. The rest of this notebook still runs."
        f" To get the new version, run `retrylab fresh {lesson}` in a terminal."
        " It keeps this notebook beside the new one."
    )
    return Figure(Markup('<p class="rl-say open">{}</p>').format(prose(text)), text, ("board",))


@contextmanager
def reporting_module_errors() -> Iterator[None]:
    """Turn an exception from a team's module into an error that names the module and line."""
    try:
        yield
    except Exception as error:
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if (file := Path(frame.filename)).parent == MODULES:
                raise LabError(course.fault_in(file, error)) from error
        raise
