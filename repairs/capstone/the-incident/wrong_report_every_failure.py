"""Breaks: only a page that uses up its retries should be reported
Situation: A quiet night
"""

from celery.exceptions import Retry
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
        except (SiteDown, RateLimited) as err:
            self.retry(countdown=getattr(err, "retry_after", 0.2))
        for link in page.links:
            crawl.delay(link)
        mark_ok(url)
        return "fetched"
    except Retry:
        raise
    except Exception:
        report_outage.delay(url)
        mark_failed(url)
        return "gave up"
