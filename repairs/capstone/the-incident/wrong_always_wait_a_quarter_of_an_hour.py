"""Breaks: the 30 s that the site asked for, but the retry waits 900 s
Situation: A bad minute
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site, status


@app.task(ignore_result=True)
def report_outage(url):
    redis_client.rpush("outages", url)


def back_off(task, err):
    task.retry(countdown=900, exc=err)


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
    except Exception:
        mark_failed(url)
        return "gave up"
