"""Breaks: ended up marked failed
Situation: The icon is gone
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


def marks_failures(body):
    def crawl(self, url):
        try:
            return body(self, url)
        except TaskPredicate:
            raise
        except Exception:
            mark_failed(url)
            raise

    return crawl


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=0.2)


@app.task(bind=True, max_retries=2)
@marks_failures
def crawl(self, url):
    download(self, url)
    download(self, url + "/icon.png")
    mark_ok(url)
    return "done"
