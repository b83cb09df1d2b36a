"""Breaks: no retry was sent
Situation: Down once
"""

from retrylab.crawler import mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        site.get(url)
        mark_ok(url)
        return "done"
    except Exception:
        mark_failed(url)
        raise
