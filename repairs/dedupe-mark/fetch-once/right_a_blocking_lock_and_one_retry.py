from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=1)
def crawl(self, url):
    with redis_client.lock(f"lock:{url}", timeout=600, sleep=0.02):
        if redis_client.sismember("fetched", url):
            return "skipped"
        try:
            site.get(url)
        except SiteDown as err:
            if self.request.retries == self.max_retries:
                mark_failed(url)
            raise self.retry(exc=err, countdown=60)
        mark_ok(url)
        redis_client.sadd("fetched", url)
    return "fetched"
