"""Breaks: but the backend says FAILURE SiteDown
Situation: Many orders for one page

Orders for one page use up each other's retries.
"""

from retrylab.crawler import SiteDown, site


def crawl_page(task, customer, url):
    try:
        site.get(url)
    except SiteDown as err:
        if redis_client.incr(url) > 3:
            redis_client.delete(url)
            raise
        raise task.retry(exc=err, countdown=60)
    redis_client.delete(url)
    return f"{url} for {customer}"


@app.task(bind=True, name="crawler.crawl", max_retries=3, acks_late=True)
def crawl(self, customer, url):
    return crawl_page(self, customer, url)


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def fetch(self, url):
    return crawl_page(self, "unknown", url)
