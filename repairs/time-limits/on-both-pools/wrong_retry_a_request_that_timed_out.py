"""Breaks: `TimedOut` is a subclass of `SiteDown`
Situation: A slow page, on prefork
"""

from celery.exceptions import SoftTimeLimitExceeded, TaskPredicate
from gevent import Timeout
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, soft_time_limit=1, time_limit=2)
def crawl(self, url):
    try:
        try:
            site.get(url, timeout=0.2)
        except SiteDown as err:
            self.retry(exc=err, countdown=30)
        mark_ok(url)
        return "done"
    except TaskPredicate:
        raise
    except (SoftTimeLimitExceeded, Timeout):
        mark_failed(url)
        raise
    except Exception:
        mark_failed(url)
        raise
