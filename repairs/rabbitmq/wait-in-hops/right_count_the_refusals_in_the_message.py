"""The hops are retries with no limit. The message carries what is left of the wait, and its own
count of the 429s.
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=None)
def crawl(self, url, wait=0, refusals=0):
    if wait <= 0:
        try:
            site.get(url)
            return "done"
        except RateLimited as err:
            refusals += 1
            if refusals == 3:
                raise
            wait = err.retry_after
    hop = min(wait, 15 * 60)
    raise self.retry(args=[url, wait - hop, refusals], kwargs={}, countdown=hop)
