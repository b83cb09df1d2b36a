"""The fault "kill-worker" under `real_worker`. The notebook's tests have their own cases."""

import os

import pytest
import redis
from celery import Celery

from retrylab import crash_test, real_worker, timeline
from retrylab.errors import LabError

URL = "redis://localhost:1/0"
app = Celery("pods", broker=URL, backend=URL, set_as_current=False)
app.conf.task_routes = {"*.kept": {"queue": "billing"}}
store = redis.Redis.from_url(URL)


@app.task(acks_late=True, shared=False)
def kept():
    store.sadd("workers", os.getppid())


@app.task(shared=False)
def lost():
    store.sadd("workers", os.getppid())


def report_on(task, **options):
    def one_worker_ran_it():
        store.delete("workers")
        timeline(task.delay())
        assert store.scard("workers") == 1, f"{store.scard('workers')} workers ran it"

    with real_worker(app, pool="prefork", **options):
        return crash_test(one_worker_ran_it, ["kill-worker"])


def test_another_worker_gets_the_message_after_the_visibility_timeout():
    report = report_on(kept)
    [failure] = report.failures
    assert (len(report.tried), failure.step.is_last) == (2, True)
    assert failure.finding.endswith("and 2 workers ran it")
    assert "visibility timeout" in repr(failure.timeline)


def test_a_task_that_is_acknowledged_early_is_lost():
    [failure] = report_on(lost).failures
    assert "the task was lost, for want of `acks_late` (the check" in failure.finding


def test_on_redis_it_needs_delays_to_be_skipped():
    with pytest.raises(LabError, match="skip_delays=False"):
        report_on(kept, skip_delays=False)
