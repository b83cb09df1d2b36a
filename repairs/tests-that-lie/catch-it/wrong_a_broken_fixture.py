"""Breaks: an error in `test_it`, with `OSError: no`
Situation: The correct task
"""

import pytest


@pytest.fixture
def worker():
    raise OSError("no")


def test_it(worker): ...
