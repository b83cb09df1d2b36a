"""Breaks: for the icon, the task should retry at most twice, but it retried 5 times
Situation: The page or the icon stays down
"""

from contextlib import suppress
from functools import wraps

from celery.exceptions import TaskPredicate
from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


def marks_failures(body):
    @wraps(body)
    def wrapper(self, url):
        try:
            return body(self, url)
        except TaskPredicate:
            raise
        except Exception:
            mark_failed(url)
            raise

    return wrapper


def download(task, url, retries=2):
    try:
        return site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=30, max_retries=retries)


@app.task(bind=True, max_retries=2)
@marks_failures
def crawl(self, url):
    download(self, url)
    with suppress(NotFound):  # many pages have no icon
        download(self, url + "/icon.png", retries=5)
    mark_ok(url)
    return "done"
