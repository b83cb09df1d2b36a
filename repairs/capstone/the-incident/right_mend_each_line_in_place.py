"""A retry gets past the mark and past the handler. With no `exc=`, `retry` raises
`MaxRetriesExceededError` at the end, so the outage is reported.
"""

from celery.exceptions import MaxRetriesExceededError, TaskPredicate
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(ignore_result=True)
def report_outage(url):
    redis_client.rpush("outages", url)


def back_off(task, err):
    wait = getattr(err, "retry_after", 60)
    task.retry(countdown=wait)


def download(task, url):
    try:
        return site.get(url)
    except (SiteDown, RateLimited) as err:
        back_off(task, err)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not self.request.retries and not redis_client.sadd("seen", url):
        return "skipped"
    try:
        page = download(self, url)
        for link in page.links:
            crawl.delay(link)
        mark_ok(url)
        return "fetched"
    except TaskPredicate:
        raise
    except MaxRetriesExceededError:
        report_outage.delay(url)
        mark_failed(url)
        return "gave up"
    except Exception:
        mark_failed(url)
        return "gave up"
