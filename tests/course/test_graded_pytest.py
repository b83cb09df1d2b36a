"""A learner's test file runs under real pytest, and reaches no Redis but the lab's."""

import socket
import subprocess
from types import SimpleNamespace

import pytest

from retrylab.course import _pytest_run
from retrylab.course._pytest_run import UnderPytest
from retrylab.course.tests_that_lie import catch_it
from retrylab.grading.check import check
from retrylab.grading.experiments import run_experiments
from retrylab.grading.grade import Result
from retrylab.notebook.verdict import verdict_figure

TESTS = """\
import os
import redis
from celery import Celery

def test_its_own_app():
    Celery(broker={url!r}, backend={url!r}).send_task("anything")

def test_the_labs_redis():
    assert redis.Redis.from_url(os.environ["REDIS_URL"]).ping()
    assert "CELERY_BROKER_URL" not in os.environ

def test_its_own_client():
    redis.Redis.from_url({url!r}).ping()
"""


def test_graded_tests_never_dial_another_redis(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        url = f"redis://127.0.0.1:{other.getsockname()[1]}/0"
        monkeypatch.setenv("CELERY_BROKER_URL", url)
        endings = []
        situation = UnderPytest("Any", tasks="", check=endings.extend)
        run_experiments([situation.experiment(TESTS.format(url=url))])
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert [ending.how for ending in endings] == ["passed"] * 3


def test_a_test_that_never_ends_is_told_so(monkeypatch):
    run = subprocess.run

    def out_of_time(command, **options):
        """The time runs out while the test is running, however slow this machine is."""
        run(command, **options)
        raise subprocess.TimeoutExpired(command, options["timeout"])

    monkeypatch.setattr(
        _pytest_run, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": out_of_time})
    )
    verdict = check(catch_it, "import os\ndef test_it():\n    os._exit(0)")
    assert verdict.result is Result.FAILED
    assert "`test_it` had not finished after 60 s: give every `get()`" in verdict.cases[0].reason


ON_A_REAL_WORKER = """\
from unittest.mock import Mock, patch
import tasks
from retrylab import real_worker

def test_it():
    download = Mock(side_effect=[tasks.RateLimited(90), "page"])
    with patch("tasks.download", download), real_worker(tasks.app):
        assert tasks.crawl.delay("url").get(timeout=10) == "done"
"""


def test_the_verdict_shows_what_a_real_worker_did():
    shown = repr(verdict_figure(check(catch_it, ON_A_REAL_WORKER)))
    assert "the lab skips the 180 s wait" in shown
    assert "backend says:     SUCCESS 'done'" in shown
