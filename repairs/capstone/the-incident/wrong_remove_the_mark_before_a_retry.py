"""Breaks: requested the page again before the retry was due
Situation: A bad minute

While the page waits for its retry, nothing keeps another task out.
"""

from retrylab.crawler import FetchError, NotFound, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "skipped"
    try:
        page = site.get(url)
    except FetchError as err:
        if not isinstance(err, NotFound):
            if self.request.retries < self.max_retries:
                redis_client.srem("seen", url)
                raise self.retry(countdown=getattr(err, "retry_after", 0.2))
            redis_client.lpush("outages", url)
        mark_failed(url)
        raise
    mark_ok(url)
    for link in page.links:
        if not redis_client.sismember("seen", link):
            crawl.delay(url=link)
    return "fetched"
