from unittest.mock import Mock

import pytest
import tasks
from retrylab import real_worker, timeline


@pytest.fixture
def checked():
    delays = []
    with real_worker(tasks.app):
        yield delays
    assert delays == [120]


def test_it(checked, monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(120), "page"]))
    checked += timeline(tasks.crawl.delay("url")).delays
    assert checked == [120]
