"""A pytest plugin: skip what concerns a lesson that says it needs a newer Celery than this one."""

import pytest

from retrylab import needs_celery
from retrylab.errors import LabError


def pytest_collection_modifyitems(items):
    from lessons import ALL_NOTEBOOKS

    for notebook in ALL_NOTEBOOKS:
        try:
            needs_celery(notebook.needs_celery or "0")
        except LabError as error:
            for item in items:
                if notebook.path.name in item.nodeid or f"[{notebook.slug}" in item.nodeid:
                    item.add_marker(pytest.mark.skip(reason=str(error)))
