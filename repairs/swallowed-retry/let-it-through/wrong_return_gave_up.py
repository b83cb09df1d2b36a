"""Breaks: FAILURE with the site's error, but the backend says SUCCESS 'gave up'
Situation: A page that is gone

The guard lets `Retry` through. But the handler still returns, so Celery records a page that
is gone as a success.
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        task.retry(exc=err, countdown=30)
    except RateLimited as err:
        task.retry(exc=err, countdown=err.retry_after)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        download(self, url)
        mark_ok(url)
        return "done"
    except TaskPredicate:
        raise
    except Exception:
        mark_failed(url)
        return "gave up"
