"""Breaks: the page should be fetched, but it was never requested
Situation: A healthy site
"""

from retrylab.crawler import mark_failed, mark_ok


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        mark_ok(url)
        return "done"
    except Exception:
        mark_failed(url)
        raise
