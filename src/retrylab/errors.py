"""Errors that are meant to be read by a learner."""

import sys
import traceback
from types import ModuleType


class LabError(Exception):
    """The lab cannot do what was asked. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback through our frames.
        return [str(self)]


class CellError(LabError):
    """A cell did not load, or a worker did not start. The message points at the user's line."""


def dependency_error(module: str, problem: str) -> LabError | None:
    """Return an error that blames the package of `module`, or None if that is not a dependency."""
    from importlib.metadata import packages_distributions, version  # slow, and seldom needed

    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        package, release = "Python", sys.version.split()[0]
    elif top != "retrylab" and (found := packages_distributions().get(top)):
        package, release = found[0], version(found[0])
    else:
        return None
    source = "README" if package == "Python" else "constraints.txt"
    return LabError(
        f"Retry Lab does not fit {package} {release}: {problem}. Upgrade Retry Lab, or install"
        f" a release of {package} that its {source} names."
    )


def blame_dependency(error: BaseException) -> None:
    """Raise a LabError if `error` means that a dependency has lost a name that our code uses."""
    if not isinstance(error, ImportError | AttributeError):
        return
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    if not str(frame.f_globals.get("__name__")).startswith("retrylab."):
        return
    if isinstance(error, ImportError):
        module = error.name or ""
    elif isinstance(error.obj, ModuleType):
        module = error.obj.__name__
    else:  # a public attribute that is missing more likely means a wrong argument
        module = type(error.obj).__module__ if (error.name or "").startswith("_") else ""
    problem = str(error).partition(" (")[0]  # without the path of the module's file
    if module != "builtins" and (blamed := dependency_error(module, problem)):
        raise blamed from error
