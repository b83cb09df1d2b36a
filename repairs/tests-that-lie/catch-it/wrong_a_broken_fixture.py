"""Breaks: an error in `test_it`, with `OSError: no`"""

import pytest


@pytest.fixture
def worker():
    raise OSError("no")


def test_it(worker): ...
