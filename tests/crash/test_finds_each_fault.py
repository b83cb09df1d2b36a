"""A crash test finds each fault at its line, and clears each safe task."""

import inspect
import re

import billing_tasks as tasks
import pytest

from retrylab import crash_test, real_worker

NAMES = [name for name in vars(tasks) if name.startswith(("safe_", "unsafe_"))]


def marked(task):
    lines, first = inspect.getsourcelines(task.run)
    return {
        (fault, number)
        for number, line in enumerate(lines, first)
        for fault in re.findall("kill|duplicate", line.partition("  # ")[2])
    }


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BILLING_DATABASE", str(tmp_path_factory.mktemp("billing") / "db"))
        with real_worker(tasks.app, pool="prefork", concurrency=2):
            yield


@pytest.mark.parametrize("name", NAMES)
def test_it_fails_where_it_is_marked_and_nowhere_else(worker, name):
    task = getattr(tasks, name)

    def billed_once():
        tasks.reset()
        task.delay().get(timeout=20)
        assert tasks.times_billed() == 1

    report = crash_test(billed_once)
    found = {(failure.fault, failure.line) for failure in report.failures}
    assert found == marked(task), repr(report)
    assert bool(report.failures) == name.startswith("unsafe_")
    assert report.tried
    assert report.not_tried == 0
    assert "safe" not in re.sub(r"\w+_\w+", "", repr(report))
