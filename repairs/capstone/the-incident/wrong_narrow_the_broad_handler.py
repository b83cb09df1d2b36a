"""Breaks: but example.com/ is marked neither ok nor failed
Situation: A page that cannot be decoded

The handlers now name only the errors that the author expected. Any other error fails the task,
and leaves its page with no mark.
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site, status


@app.task(ignore_result=True)
def report_outage(url):
    redis_client.rpush("outages", url)


def back_off(task, err):
    wait = getattr(err, "retry_after", 60)
    task.retry(countdown=wait, exc=err)


def download(task, url):
    try:
        return site.get(url)
    except (SiteDown, RateLimited) as err:
        back_off(task, err)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    redis_client.set(f"claim:{url}", self.request.id, nx=True, ex=3600)
    if redis_client.get(f"claim:{url}") != self.request.id or status(url):
        return "skipped"
    try:
        page = download(self, url)
        for link in page.links:
            crawl.delay(link)
        mark_ok(url)
        return "fetched"
    except TaskPredicate:
        raise
    except (SiteDown, RateLimited):
        report_outage.delay(url)
        mark_failed(url)
        return "gave up"
    except NotFound:
        mark_failed(url)
        return "gave up"
