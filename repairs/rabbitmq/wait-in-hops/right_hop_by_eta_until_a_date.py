"""Read the date, and give each hop an `eta`. This needs a clock that moves with each skip."""

from datetime import UTC, datetime, timedelta

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


def next_hop(not_before):
    return min(datetime.fromisoformat(not_before), datetime.now(UTC) + timedelta(minutes=15))


@app.task(bind=True, max_retries=None)
def crawl(self, url, not_before=None, tries_left=3):
    if not_before and datetime.now(UTC) < datetime.fromisoformat(not_before):
        raise self.retry(eta=next_hop(not_before))
    try:
        site.get(url)
    except RateLimited as err:
        if tries_left == 1:
            raise
        not_before = (datetime.now(UTC) + timedelta(seconds=err.retry_after)).isoformat()
        raise self.retry(args=[url, not_before, tries_left - 1], eta=next_hop(not_before))
    return "done"
