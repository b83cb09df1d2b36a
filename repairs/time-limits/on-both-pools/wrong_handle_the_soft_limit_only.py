"""Breaks: on gevent: the URL should be marked failed, but it was never marked
Situation: A slow page, on gevent

This works on prefork. The gevent pool has no soft limit, and its `Timeout` is not an
`Exception`, so neither handler runs.
"""

from celery.exceptions import SoftTimeLimitExceeded, TaskPredicate
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, soft_time_limit=1, time_limit=2)
def crawl(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=30)
        mark_ok(url)
        return "done"
    except TaskPredicate:
        raise
    except SoftTimeLimitExceeded:
        mark_failed(url)
        raise
    except Exception:
        mark_failed(url)
        raise
