"""Breaks: but the backend says FAILURE SiteDown
Situation: Old orders

In a task that is called as a function, `self.retry()` only raises the error. So an old order
is never retried.
"""

from retrylab.crawler import SiteDown, site


@app.task(bind=True, name="crawler.crawl", max_retries=3, acks_late=True)
def crawl(self, customer, url):
    try:
        site.get(url)
    except SiteDown as err:
        raise self.retry(exc=err, countdown=60)
    return f"{url} for {customer}"


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def fetch(self, url):
    return crawl("unknown", url)
