"""Breaks: correct task, but it failed with `RateLimited
Situation: The correct task
"""

from unittest.mock import Mock

import tasks


def test_it(monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(0.3), "page"]))
    assert tasks.crawl("url") == "done"
