"""Breaks: Two crawls at once: a rival task ran
Situation: Two crawls at once
"""

from celery.exceptions import MaxRetriesExceededError, Retry
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(ignore_result=True)
def report_outage(url):
    redis_client.rpush("outages", url)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if redis_client.sismember("seen", url):
        return "skipped"
    try:
        try:
            page = site.get(url)
        except (SiteDown, RateLimited) as err:
            self.retry(countdown=getattr(err, "retry_after", 0.2))
        for link in page.links:
            crawl.delay(link)
        mark_ok(url)
        redis_client.sadd("seen", url)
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
