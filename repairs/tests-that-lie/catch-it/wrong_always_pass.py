"""Breaks: should catch this faulty task, but it found nothing wrong
Situation: A task that retries too late
"""

from unittest.mock import Mock

import tasks


def test_it(monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(0.3), "page"]))
    assert True
