from unittest.mock import Mock

import pytest
import tasks
from celery.exceptions import Retry


@pytest.mark.parametrize("seconds", [7, 600])
def test_the_retry_is_due_when_the_site_asked(monkeypatch, seconds):
    monkeypatch.setattr(tasks, "download", Mock(side_effect=tasks.RateLimited(seconds)))
    send_task = Mock()
    monkeypatch.setattr(tasks.app, "send_task", send_task)
    tasks.crawl.push_request(id="an id", args=["url"], kwargs={}, called_directly=False)
    with pytest.raises(Retry):
        tasks.crawl.run("url")
    tasks.crawl.pop_request()
    assert send_task.call_args.kwargs["countdown"] == seconds
