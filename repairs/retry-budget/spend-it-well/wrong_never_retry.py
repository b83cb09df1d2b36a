"""Breaks: attempt 1 should send a retry, but it sent none
Situation: A site that is back for the sixth attempt
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    try:
        site.get(url)
    except (NotFound, SiteDown):
        mark_failed(url)
        raise
    mark_ok(url)
    return "done"
