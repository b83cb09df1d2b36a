import contextlib
import functools

import pytest
from kernels import Kernel

OPENING = "%load_ext retrylab\nfrom retrylab import timeline\nfrom retrylab.crawler import site"


@contextlib.contextmanager
def opened(folder, **environment):
    with contextlib.closing(Kernel(folder, **environment)) as kernel:
        kernel.run(OPENING)
        yield kernel


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Longer than a Unix socket's path may be, and with spaces."""
    path = tmp_path_factory.mktemp("lab") / ("a long folder name " * 8).strip() / "my lessons"
    path.mkdir(parents=True)
    return path


@pytest.fixture(scope="module")
def notebook(folder):
    """One kernel for a whole module: after each mishap, the next cell has to work."""
    with opened(folder) as kernel:
        yield kernel


@pytest.fixture(scope="module")
def notebook_with(folder):
    """One kernel for each set of environment variables, shared by a module's tests."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda **variables: stack.enter_context(opened(folder, **variables)))


@pytest.fixture
def open_notebook(folder):
    with contextlib.ExitStack() as stack:
        yield lambda **environment: stack.enter_context(opened(folder, **environment))
