"""Breaks: correct task, but it failed with `TimeoutError
Situation: The correct task
"""

from unittest.mock import Mock

import tasks


def test_it(monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(0.3), "page"]))
    assert tasks.crawl.delay("url").get(timeout=0.5) == "done"
