from retrylab.crawler import RateLimited, SiteDown, billing, site

app.conf.task_acks_late = True
app.conf.task_reject_on_worker_lost = True


@app.task(bind=True, autoretry_for=(SiteDown,), retry_backoff=30, max_retries=5)
def crawl(self, order, url, timeout=10):
    if redis_client.hincrby(f"deliveries:{self.request.id}", self.request.retries) > 6:
        raise RuntimeError("this page kills the process that reads it")
    try:
        links = site.get(url, timeout).links
    except RateLimited as err:
        self.retry(exc=err, countdown=min(float(err.retry_after), 600))
    billing.charge(order, key=f"crawl:{order}")
    redis_client.delete(f"deliveries:{self.request.id}")
    return links
