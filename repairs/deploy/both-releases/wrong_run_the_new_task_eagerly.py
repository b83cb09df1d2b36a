"""Breaks: a retry should wait 60 s in the queue, but it waited 0 s
Situation: Old orders

An eager task retries on the spot, with no wait.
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


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def fetch(self, url):
    eager = crawl.apply(["unknown", url], retries=self.request.retries)
    return eager.get(disable_sync_subtasks=False)
