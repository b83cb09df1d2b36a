from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, default_retry_delay=0.1)
def fetch(self, url):
    try:
        site.get(url)
    except (SiteDown, RateLimited) as err:
        if self.request.retries == self.max_retries:
            mark_failed(url)
        raise self.retry(exc=err)
    except Exception:
        mark_failed(url)
        raise
    mark_ok(url)
    return "done"
