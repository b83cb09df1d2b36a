"""The page "Settings for production" shows the model task, and has a run for each of its lines."""

import re

import pytest

from faults.deployment import MODEL, PAGE, edited
from faults.lines import LIMITS, LINES
from faults.page import CLAIMS


def test_it_shows_the_file():
    assert f"```python\n{MODEL}```" in PAGE


def test_each_row_has_a_run_and_each_run_a_row():
    assert set(CLAIMS) == {*LINES, *LIMITS}


def test_each_setting_has_a_row():
    # The rows of these two are named after their contents.
    containers = {"broker_transport_options", "task_queues"}
    assert set(re.findall(r"app\.conf\.(\w+)", MODEL)) - set(LINES) == containers


@pytest.mark.parametrize("name", LINES)
def test_each_line_can_be_taken_away_and_prevents_something(name):
    compile(edited(*LINES[name].setup, *LINES[name].removal), name, "exec")
    with_it, without = CLAIMS[name]
    assert with_it != without
