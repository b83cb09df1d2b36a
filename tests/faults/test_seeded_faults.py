"""On each stack, the model task accounts for every order through one seeded schedule of faults."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from faults.schedule import NEVER_FETCHED, ORDERS, STACKS, play

BROKEN = [(", key=order", ""), ("@task_failure.connect", "")]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Start every run side by side, since they mostly wait."""
    with ThreadPoolExecutor(len(STACKS) + 1) as threads:

        def start(stack, *edits):
            return threads.submit(play, stack, 1, tmp_path_factory.mktemp(stack), *edits)

        yield {stack: start(stack) for stack in STACKS} | {"broken": start("redis", *BROKEN)}


@pytest.mark.parametrize("stack", STACKS)
def test_every_order_is_charged_once_or_reported(runs, stack):
    report = runs[stack].result()
    assert report.violations == []
    assert report.charged + report.failed == ORDERS
    assert report.failed - report.failed_needlessly == sum(NEVER_FETCHED.values())


def test_a_run_finds_lost_orders_and_double_charges(runs):
    found = " ".join(runs["broken"].result().violations)
    assert "was lost" in found
    assert "was charged 2 times" in found
