"""Retry Lab: run Celery tasks on a real worker, and see what they did.

PYTEST_DONT_REWRITE, or pytest would warn where this is imported before its plugin.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from retrylab.errors import LabError, blame_dependency

if TYPE_CHECKING:
    from retrylab.cells.releases import needs_celery as needs_celery
    from retrylab.cells.workers import workers as workers
    from retrylab.course.model import Choice as Choice
    from retrylab.course.model import Explorer as Explorer
    from retrylab.course.model import Lesson as Lesson
    from retrylab.course.model import Outcome as Outcome
    from retrylab.course.model import Question as Question
    from retrylab.draw.compare import compare as compare
    from retrylab.draw.plot import plot as plot
    from retrylab.draw.source import show_source as show_source
    from retrylab.grading.exercise import Exercise as Exercise
    from retrylab.grading.exercise import Situation as Situation
    from retrylab.grading.experiment import Experiment as Experiment
    from retrylab.grading.experiment import Run as Run
    from retrylab.notebook import explore as explore
    from retrylab.notebook import load_ipython_extension as load_ipython_extension
    from retrylab.notebook import predict as predict
    from retrylab.testing.crash_test import crash_test as crash_test
    from retrylab.testing.outage import outage as outage
    from retrylab.testing.outage import own_redis as own_redis
    from retrylab.testing.real_worker import real_worker as real_worker
    from retrylab.testing.timeline import timeline as timeline

# By a file, because an uninstalled course can leave its folder behind, with bytecode in it.
HAS_COURSE = (Path(__file__).parent / "course" / "__init__.py").is_file()

# Imported on demand, because the worker and the audit import this package and must load no more.
_OF_THE_LAB = {
    "compare": "retrylab.draw.compare",
    "crash_test": "retrylab.testing.crash_test",
    **dict.fromkeys(["outage", "own_redis"], "retrylab.testing.outage"),
    "plot": "retrylab.draw.plot",
    "real_worker": "retrylab.testing.real_worker",
    "show_source": "retrylab.draw.source",
    "timeline": "retrylab.testing.timeline",
}
_MODULES = _OF_THE_LAB | {
    "needs_celery": "retrylab.cells.releases",
    "workers": "retrylab.cells.workers",
    **dict.fromkeys(["explore", "load_ipython_extension", "predict"], "retrylab.notebook"),
    **dict.fromkeys(
        ["Choice", "Explorer", "Lesson", "Outcome", "Question"], "retrylab.course.model"
    ),
    **dict.fromkeys(["Exercise", "Situation"], "retrylab.grading.exercise"),
    **dict.fromkeys(["Experiment", "Run"], "retrylab.grading.experiment"),
}

__all__ = list(_MODULES if HAS_COURSE else _OF_THE_LAB)


class CourseNotInstalled(LabError, ImportError):
    """Raised by retrylab-slim for a name or a command that only the full course has."""


def require_course(what: str) -> None:
    if not HAS_COURSE:
        raise CourseNotInstalled(
            f"`{what}` needs the full course: run `pip uninstall retrylab-slim` first, because"
            " the two share files, then `pip install PATH` with a clone of Retry Lab,"
            " or `pip install git+URL` with its git URL."
        )


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'retrylab' has no attribute {name!r}")
    if name not in __all__:
        require_course("%load_ext retrylab" if name == "load_ipython_extension" else name)
    try:
        return getattr(import_module(_MODULES[name]), name)
    except (ImportError, AttributeError) as error:
        blame_dependency(error)
        raise
