"""`retry_backoff` applies to `autoretry_for`, so now it takes effect. The handler marks the URL
only when no retry is left.
"""

from retrylab.crawler import FetchError, SiteDown, mark_failed, mark_ok, site


@app.task(
    bind=True,
    autoretry_for=(SiteDown,),
    max_retries=5,
    retry_backoff=30,
    retry_backoff_max=300,
    retry_jitter=False,
)
def crawl(self, url):
    try:
        site.get(url)
    except FetchError as err:
        if isinstance(err, SiteDown) and self.request.retries < self.max_retries:
            raise
        mark_failed(url)
        raise
    mark_ok(url)
    return "done"
