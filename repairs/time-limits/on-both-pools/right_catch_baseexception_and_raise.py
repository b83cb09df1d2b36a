"""gevent's `Timeout` is a `BaseException`, so this handler sees the limit on both pools. The
guard above it still lets `Retry` through.
"""

from celery.exceptions import TaskPredicate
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
    except BaseException:
        mark_failed(url)
        raise
