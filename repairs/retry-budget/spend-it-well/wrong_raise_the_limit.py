"""Breaks: but it sent a sixth
Situation: A site that stays down
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=None)
def crawl(self, url):
    delay = min(30 * 2**self.request.retries, 300)
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        self.retry(exc=err, countdown=delay)
    mark_ok(url)
    return "done"
