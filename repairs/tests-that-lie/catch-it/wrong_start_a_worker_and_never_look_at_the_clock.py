"""Breaks: too soon: the test should catch
Situation: A task that retries too soon
"""

from unittest.mock import Mock

import pytest
import tasks
from celery.contrib.testing.worker import start_worker


@pytest.fixture
def worker():
    with start_worker(tasks.app, perform_ping_check=False):
        yield


def test_it(monkeypatch, worker):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(0.3), "page"]))
    assert tasks.crawl.delay("url").get(timeout=3) == "done"
