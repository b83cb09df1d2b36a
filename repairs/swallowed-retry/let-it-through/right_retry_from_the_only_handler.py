from retrylab.crawler import FetchError, NotFound, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        site.get(url)
    except FetchError as err:
        if isinstance(err, NotFound) or self.request.retries == self.max_retries:
            mark_failed(url)
            raise
        raise self.retry(countdown=getattr(err, "retry_after", 0.2))
    mark_ok(url)
    return "done"
