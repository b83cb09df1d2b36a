"""The retry is raised inside an `except` clause. The clause beside it catches only what the body
of the `try` raises.
"""

from contextlib import suppress

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        site.get(url)
        with suppress(NotFound):
            site.get(url + "/icon.png")
    except SiteDown:
        if self.request.retries < self.max_retries:
            raise self.retry(countdown=30)
        mark_failed(url)
        raise
    except Exception:
        mark_failed(url)
        raise
    mark_ok(url)
    return "done"
