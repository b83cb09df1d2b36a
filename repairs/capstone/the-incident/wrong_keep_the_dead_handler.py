"""Breaks: nobody was told
Situation: A long outage

With `exc=err`, `retry` raises the site's error when the retries run out. So the handler for
`MaxRetriesExceededError` never runs.
"""

from celery.exceptions import MaxRetriesExceededError, TaskPredicate
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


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
