"""`sadd` lets one delivery raise the alert. `replay` removes an entry before it resends the
order, so a second failure alerts again.
"""

from celery.signals import task_failure, task_success
from retrylab.crawler import RateLimited, SiteDown, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep(task_id, args, kwargs, **details):
    url = args[0] if args else kwargs["url"]
    if redis_client.sadd("failed", f"{task_id} {url}"):
        alert(url)


@task_success.connect
def forget(sender, **details):
    for entry in redis_client.sscan_iter("failed", f"{sender.request.id} *"):
        redis_client.srem("failed", entry)


def replay():
    for entry in redis_client.smembers("failed"):
        redis_client.srem("failed", entry)
        task_id, url = entry.split()
        crawl.apply_async([url], task_id=task_id)


@app.task(acks_late=True, bind=True, max_retries=2)
def crawl(self, url):
    try:
        return site.get(url).text
    except (SiteDown, RateLimited) as err:
        raise self.retry(exc=err, countdown=30)
