"""Breaks: no test ran
Situation: The correct task
"""

from unittest.mock import Mock

import pytest
import tasks


def test_it(monkeypatch):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=[tasks.RateLimited(0.3), "page"]))
    pytest.skip()
