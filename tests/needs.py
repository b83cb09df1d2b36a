"""What a test does when this machine cannot get something that it needs."""

import os

import pytest

NOT_TESTED = "NOT TESTED: "


def cannot_test(why):
    """Skip, with a line in the summary that tests/conftest.py prints. CI may not skip."""
    if os.environ.get("CI"):
        pytest.fail(why, pytrace=False)
    pytest.skip(NOT_TESTED + why)
