"""Breaks: FAILURE with the site's error, but the backend says SUCCESS 'gave up'
Situation: New tasks for two pages, after a long outage of one
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "skipped"
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            redis_client.srem("seen", url)
            self.retry(exc=err, countdown=0.2)
        mark_failed(url)
        redis_client.srem("seen", url)
        return "gave up"
    mark_ok(url)
    return "fetched"
