"""Breaks: but the backend says PENDING
Situation: A kill at every step of an old order

The old task is short, but a kill before it has sent the new one still loses the order.
"""

from retrylab.crawler import SiteDown, site


def crawl_page(task, customer, url):
    try:
        site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=60)
    return f"{url} for {customer}"


@app.task(bind=True, name="crawler.crawl", max_retries=3, acks_late=True)
def crawl(self, customer, url):
    return crawl_page(self, customer, url)


@app.task(bind=True, name="crawler.fetch")
def fetch(self, url):
    return self.replace(crawl.s("unknown", url).set(retries=self.request.retries))
