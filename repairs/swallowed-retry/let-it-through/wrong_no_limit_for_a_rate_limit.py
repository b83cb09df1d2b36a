"""Breaks: never lifts, the task should retry at most twice, but it retried 5 times
Situation: A site that stays down
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        task.retry(exc=err, countdown=30)
    except RateLimited as err:
        task.retry(exc=err, countdown=err.retry_after, max_retries=5)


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
        raise
