"""Breaks: should wait the 30 s that the site asked for
Situation: A bad minute
"""

from celery.exceptions import MaxRetriesExceededError, Retry
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(ignore_result=True)
def report_outage(url):
    redis_client.rpush("outages", url)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not self.request.retries and not redis_client.sadd("seen", url):
        return "skipped"
    try:
        try:
            page = site.get(url)
        except (SiteDown, RateLimited):
            self.retry(countdown=0.1)
        for link in page.links:
            crawl.delay(link)
        mark_ok(url)
        return "fetched"
    except Retry:
        raise
    except MaxRetriesExceededError:
        report_outage.delay(url)
        mark_failed(url)
        return "gave up"
    except Exception:
        mark_failed(url)
        return "gave up"
