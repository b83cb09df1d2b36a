"""A learner's test file runs under real pytest, and reaches no Redis but the lab's."""

import socket

import pytest

from retrylab.course import _pytest_run
from retrylab.course._pytest_run import UnderPytest, endings
from retrylab.course.tests_that_lie import catch_it
from retrylab.grading.check import check
from retrylab.grading.experiments import run_experiments
from retrylab.grading.grade import Result

TESTS = """\
import os
import redis
from celery import Celery

def test_its_own_client():
    redis.Redis.from_url({url!r}).ping()

def test_its_own_app():
    Celery(broker={url!r}, backend={url!r}).send_task("anything")

def test_the_labs_redis():
    assert redis.Redis.from_url(os.environ["REDIS_URL"]).ping()
    assert "CELERY_BROKER_URL" not in os.environ
"""


def test_graded_tests_never_dial_another_redis(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        url = f"redis://127.0.0.1:{other.getsockname()[1]}/0"
        monkeypatch.setenv("CELERY_BROKER_URL", url)
        situation = UnderPytest("Any", promises=[], tasks="")
        [run] = run_experiments([situation.experiment(TESTS.format(url=url))])
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    client, *others = endings(run)
    assert "only the lab's Redis" in client.why
    assert [ending.how for ending in others] == ["passed", "passed"]


def test_a_test_that_never_ends_gets_no_verdict(monkeypatch):
    monkeypatch.setattr(_pytest_run, "PYTEST_SECONDS", 1)
    verdict = check(catch_it, "import time\ndef test_it():\n    time.sleep(60)")
    assert verdict.result is Result.UNCHECKED
    assert "give every `get()` a timeout" in verdict.cases[0].reason
