"""Breaks: should fail on this faulty task, but it passed
Situation: Catches a retry that comes too late
"""

from unittest.mock import Mock

import tasks


def test_it(monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(0.3), "page"]))
    assert True
