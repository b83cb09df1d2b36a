"""Breaks: but example.com/ is marked neither ok nor failed
Situation: A page that cannot be decoded
"""

from retrylab.crawler import FetchError, NotFound, mark_failed, mark_ok, site


@app.task(name="pages.visit", bind=True, max_retries=2)
def crawl(self, url):
    if not self.request.retries and not redis_client.sadd("seen", url):
        return "skipped"
    try:
        page = site.get(url)
    except FetchError as err:
        if not isinstance(err, NotFound):
            if self.request.retries < self.max_retries:
                raise self.retry(countdown=getattr(err, "retry_after", 60))
            redis_client.pipeline().lpush("outages", url).execute()
        mark_failed(url)
        raise
    mark_ok(url)
    for link in page.links:
        if not redis_client.sismember("seen", link):
            crawl.delay(url=link)
    return "fetched"
