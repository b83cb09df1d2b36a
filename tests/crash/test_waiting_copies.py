"""A copy that waits for a lock is told from one that is only slow."""

import fcntl
import os
import time

import pytest
import redis
from celery import Celery

from retrylab import crash_test, real_worker, timeline
from retrylab.testing import crash_run

URL = "redis://localhost:1/0"
app = Celery("waits", broker=URL, set_as_current=False)
store = redis.Redis.from_url(URL)


def polls():
    until = time.monotonic() + 0.4
    while store.ping() and time.monotonic() < until:
        time.sleep(0.02)


DELAYS = {
    "sleeps": lambda is_copy: time.sleep(0.4 * is_copy),
    "in a command": lambda is_copy: store.blpop("nothing", 0.4 if is_copy else 0.001),
    "polls": lambda is_copy: is_copy and polls(),
}


def send_once():
    if not store.get("sent"):
        store.incr("sent")


@app.task(shared=False)
def slow_copy(how):
    DELAYS[how](store.incr("started") > 1)
    send_once()


@app.task(shared=False)
def under_a_redis_lock():
    with store.lock("lock", timeout=60):
        send_once()


@app.task(shared=False)
def gives_up_on_its_lock():
    lock = store.lock("lock", timeout=60)
    has_it = lock.acquire(blocking_timeout=1)
    send_once()
    if has_it:
        lock.release()


@app.task(shared=False)
def under_flock():
    descriptor = os.open(__file__, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    send_once()
    os.close(descriptor)


@pytest.fixture(scope="module", autouse=True)
def worker():
    with real_worker(app, pool="prefork", concurrency=2):
        yield


def report_on(task, *args):
    def sent_once():
        store.delete("sent", "started")
        timeline(task.delay(*args))
        assert store.get("sent") == b"1"

    return crash_test(sent_once, ["duplicate"])


@pytest.mark.parametrize("how", DELAYS)
def test_a_slow_copy_does_not_hide_a_race(how):
    assert [each.step.what for each in report_on(slow_copy, how).failures] == ["INCRBY"]


@pytest.mark.parametrize("task", [under_a_redis_lock, under_flock], ids=["redis", "flock"])
def test_a_task_that_takes_a_lock_is_cleared(task):
    report = report_on(task)
    assert report, str(report)


@app.task(acks_late=True, reject_on_worker_lost=True, shared=False)
def locks_for_an_hour(patience):
    with store.lock("long lock", timeout=3600, blocking_timeout=patience):
        store.set("sent", 1)


@pytest.mark.parametrize(("patience", "holds"), [(None, True), (0.01, False)])
def test_a_killed_holders_lock_expires_for_a_task_that_would_wait(patience, holds):
    def leaves_no_lock():
        store.delete("long lock")
        timeline(locks_for_an_hour.delay(patience))
        assert not store.exists("long lock")

    report = crash_test(leaves_no_lock, ["kill"])
    assert (bool(report), report.not_tried) == (holds, 0), str(report)


def test_a_run_whose_copy_is_not_waited_for_does_not_count(monkeypatch):
    monkeypatch.setattr(crash_run, "LONGEST_PAUSE", -1000)
    report = report_on(slow_copy, "sleeps")
    assert not report
    assert "neither ended nor was shown to be waiting" in str(report)
    # A copy that comes before the first step does not sleep, and may really end in time.
    assert all(failure for (step, _), failure in report.tried.items() if step.previous)


def test_a_copy_that_gives_up_on_a_lock_is_not_taken_for_blocked():
    assert [each.step.what for each in report_on(gives_up_on_its_lock).failures] == ["INCRBY"]
