"""Breaks: should pass on the correct task
Situation: The correct task
"""

from unittest.mock import Mock

import tasks


def test_it(monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(0.3), "page"]))
    assert False  # noqa: B011
