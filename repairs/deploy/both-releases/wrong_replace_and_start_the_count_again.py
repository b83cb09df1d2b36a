"""Breaks: the page should be requested twice, but it was requested 4 times
Situation: Retries from before the deploy

`replace` keeps the task id, but the new task's count of retries starts at 0.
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
    return self.replace(crawl.s("unknown", url))
