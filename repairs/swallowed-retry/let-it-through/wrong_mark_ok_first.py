"""Breaks: marked ok before
Situation: Down once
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
        mark_ok(url)
        download(self, url)
        return "done"
    except TaskPredicate:
        raise
    except Exception:
        mark_failed(url)
        raise
