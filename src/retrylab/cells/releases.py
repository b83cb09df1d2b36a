"""Stop a lesson at its first cell, on a release of Celery that is too old for it."""

from importlib.metadata import version

from packaging.version import Version

from retrylab.errors import LabError


def needs_celery(release: str) -> None:
    if Version(installed := version("celery")).release < Version(release).release:
        raise LabError(
            f"This lesson needs Celery {release} or newer, and you have {installed}:"
            " start the course with `make learn`, and no `CELERY=`."
        )
