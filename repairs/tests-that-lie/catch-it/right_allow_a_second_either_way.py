"""The test reads the delay that the retry asked for, and bounds it on both sides. So it
catches the faulty task below, which waits 180 s.
"""

from unittest.mock import Mock

import tasks
from retrylab import real_worker, timeline


def test_it_waits_as_long_as_the_site_asks(monkeypatch):
    download = Mock(side_effect=[tasks.RateLimited(retry_after=90), "the page"])
    monkeypatch.setattr(tasks, "download", download)

    with real_worker(tasks.app):
        result = tasks.crawl.delay("https://example.com/a")

        assert result.get(timeout=10) == "done"
        [delay] = timeline(result).delays
        assert 89 < delay < 91
