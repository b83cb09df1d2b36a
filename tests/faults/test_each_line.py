"""Each row of "Settings for production" is what its run gives, with the line and without it."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from faults.lines import LIMITS, LINES, play
from faults.page import CLAIMS
from faults.servers import ON_POSTGRES, ON_RABBITMQ, server_for

ROWS = LINES | LIMITS
# `make test-slow` runs these, and `make test-settings` every row.
MAIN = [
    "task_acks_late",
    "task_reject_on_worker_lost",
    "result_backend_always_retry",
    "task_internal_error",
    "confirm_publish",
    "worker_prefetch_multiplier",
    "x-queue-type",
    "A connection is cut as Redis hands a message to a worker",
]


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory):
    """Start the runs of the selected rows side by side, since they mostly wait."""
    tests = [item for item in request.session.items if item.module is request.module]
    with ExitStack() as running:
        servers = {"redis": None}
        for stacks in (ON_RABBITMQ, ON_POSTGRES):
            servers |= dict.fromkeys(stacks, running.enter_context(server_for(stacks[0])))
        threads = running.enter_context(ThreadPoolExecutor(4))

        def start(row):
            return [
                threads.submit(play, row, tmp_path_factory.mktemp("run"), servers, is_removed)
                for is_removed in ([False, True] if row.removal else [False])
            ]

        yield {name: start(ROWS[name]) for name in (test.callspec.params["name"] for test in tests)}


@pytest.mark.parametrize("name", ROWS if os.environ.get("EVERY_SETTING") else MAIN)
def test_the_page_says_what_the_run_gives(runs, name):
    assert tuple(outcome for run in runs[name] for outcome in run.result()) == CLAIMS[name]
