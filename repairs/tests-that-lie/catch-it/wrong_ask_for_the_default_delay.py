"""Breaks: too late: the test should catch
Situation: A task that retries too late

The site asks for 180 s, which is also Celery's default. A task that ignores the site waits
just as long.
"""

from unittest.mock import Mock

import tasks
from retrylab import real_worker, timeline


def test_it_waits_as_long_as_the_site_asks(monkeypatch):
    download = Mock(side_effect=[tasks.RateLimited(retry_after=180), "the page"])
    monkeypatch.setattr(tasks, "download", download)

    with real_worker(tasks.app):
        result = tasks.crawl.delay("https://example.com/a")

        assert result.get(timeout=10) == "done"
        assert timeline(result).delays == [180]
        assert download.call_count == 2
