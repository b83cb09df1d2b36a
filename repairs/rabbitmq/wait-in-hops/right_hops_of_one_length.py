"""Equal hops, with what is left of them and the count of requests kept in Redis."""

import math

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=None)
def crawl(self, url):
    order = self.request.id
    if not redis_client.exists(f"hops:{order}"):
        try:
            site.get(url)
            return "done"
        except RateLimited as err:
            if redis_client.incr(f"refusals:{order}") == 3:
                raise
            count = math.ceil(err.retry_after / 600)
            redis_client.rpush(f"hops:{order}", *[math.ceil(err.retry_after / count)] * count)
    raise self.retry(countdown=int(redis_client.lpop(f"hops:{order}")))
