import time

import pytest
import tasks
from celery.contrib.testing.worker import start_worker


@pytest.fixture
def worker():
    with start_worker(tasks.app, perform_ping_check=False):
        yield


def test_it_waits_as_long_as_the_site_asks(worker, monkeypatch):
    asked_at = []

    def download(url):
        asked_at.append(time.monotonic())
        if len(asked_at) == 1:
            raise tasks.RateLimited(retry_after=1)

    monkeypatch.setattr(tasks, "download", download)

    result = tasks.crawl.delay("https://example.com/a")

    assert result.get(timeout=4) == "done"
    first, second = asked_at
    assert second - first > 0.9
