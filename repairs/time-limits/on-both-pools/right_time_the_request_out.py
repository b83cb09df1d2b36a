from retrylab.crawler import NotFound, SiteDown, TimedOut, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, soft_time_limit=60, time_limit=90)
def crawl(self, url):
    try:
        site.get(url, timeout=0.5)
    except (TimedOut, NotFound):
        mark_failed(url)
        raise
    except SiteDown as err:
        raise self.retry(exc=err, countdown=60)
    mark_ok(url)
    return "done"
