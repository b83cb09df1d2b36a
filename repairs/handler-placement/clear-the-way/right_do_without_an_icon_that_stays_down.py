"""Neither handler catches `Retry` now. `SiteDown` gets as far as `suppress` only when the
retries have run out, and the page then does without its icon, as the promises allow.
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


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=30)


@app.task(bind=True, max_retries=2)
@marks_failures
def crawl(self, url):
    download(self, url)
    with suppress(NotFound, SiteDown):  # many pages have no icon
        download(self, url + "/icon.png")
    mark_ok(url)
    return "done"
