"""Breaks: too late: your test should fail
Situation: Catches a retry that comes too late
"""

from unittest.mock import Mock

import tasks
from retrylab import real_worker


def test_it(monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(90), "page"]))
    with real_worker(tasks.app):
        assert tasks.crawl.delay("url").get(timeout=10) == "done"
