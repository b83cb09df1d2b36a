"""Breaks: it retried a page that is gone
Situation: A page that is gone
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


def give_up(url):
    mark_failed(url)
    return "gave up"


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    delay = min(30 * 2**self.request.retries, 300)
    spent = self.request.retries >= 5
    try:
        site.get(url)
    except NotFound:
        self.retry(countdown=delay)
    except SiteDown:
        return give_up(url) if spent else self.retry(countdown=delay)
    mark_ok(url)
    return "done"
