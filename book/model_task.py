"""Charge each order once or report it as failed. "Settings for production" explains each line."""

import logging
import os
import random
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from celery import Celery
from celery.exceptions import Reject
from celery.signals import task_failure, task_internal_error, task_revoked, task_unknown
from kombu import Exchange, Queue
from redis import Redis, RedisError

from retrylab.crawler import RateLimited, SiteDown, billing, site  # stand-ins for your own code

FIRST_BACKOFF = 30  # seconds
LONGEST_WAIT = 600  # well inside Redis's visibility timeout and RabbitMQ's consumer timeout
log = logging.getLogger(__name__)
redis_client = Redis.from_url(os.environ["REDIS_URL"], socket_timeout=2)
broker, backend = os.environ["CELERY_BROKER_URL"], os.environ["CELERY_RESULT_BACKEND"]
app = Celery("model_task", broker=broker, backend=backend)  # run its workers under a supervisor
app.conf.task_acks_late = True
app.conf.task_reject_on_worker_lost = True
app.conf.task_soft_time_limit = 60
app.conf.task_time_limit = 90
app.conf.result_backend_always_retry = True  # set it to False in callers, or .state can block
app.conf.result_backend_max_retries = float("inf")

if broker.startswith(("amqp", "pyamqp")):
    app.conf.broker_transport_options = {"confirm_publish": True}
    if os.environ.get("QUORUM_QUEUES") == "1":  # RabbitMQ holds the waiting retries
        quorum = {"x-queue-type": "quorum", "x-delivery-limit": -1}
        topic = Exchange("orders", type="topic")
        app.conf.task_queues = [Queue("orders", topic, "orders", queue_arguments=quorum)]
        app.conf.task_default_queue = "orders"
        app.conf.task_create_missing_queue_exchange_type = "topic"
    else:  # the worker holds them, and each takes a prefetch slot
        app.conf.worker_prefetch_multiplier = 0


@app.task(bind=True, max_retries=5)
def crawl(self, order, url, timeout=10):
    deliveries = f"deliveries:{self.request.id}:{self.request.retries}"
    with suppress(RedisError):  # an outage of the counter must not fail the order
        redis_client.set(deliveries, 0, nx=True, ex=86400)
        if redis_client.incr(deliveries) > 3:  # max_retries does not count a redelivery
            raise RuntimeError("delivered too often")
    try:
        page = site.get(url, timeout=timeout)
    except (SiteDown, RateLimited) as err:
        limit = FIRST_BACKOFF * 2**self.request.retries
        backoff = random.uniform(limit / 2, limit)
        wait = min(max(backoff, retry_after(err)), LONGEST_WAIT)
        try:
            raise self.retry(exc=err, countdown=wait)
        except Reject as unsent:  # the broker did not take the retry, so keep this message
            raise Reject(unsent.reason, requeue=True) from err
    billing.charge(order, key=order)
    with suppress(RedisError):
        redis_client.delete(deliveries)
    return page.links


def retry_after(err):
    """Return the seconds that a Retry-After header asks for, or 0 if it is missing or garbled."""
    header = getattr(err, "retry_after", None)
    with suppress(TypeError, ValueError):
        return float(header)
    with suppress(TypeError, ValueError, OverflowError):
        return mktime_tz(parsedate_tz(header)) - time.time()
    return 0


@task_failure.connect
@task_internal_error.connect  # sent instead when the backend cannot store how the task ended
def alert(sender, task_id, args, kwargs, exception, **details):
    """Page someone. This needs neither Redis nor the database, and may repeat for one id."""
    log.critical("ALERT %s[%s] %r %r: %r", sender.name, task_id, args, kwargs, exception)


@task_revoked.connect
def alert_if_expired(sender, request, expired, **details):
    if expired:
        alert(sender, request.id, request.args, request.kwargs, "expired")


@task_unknown.connect
def alert_if_unknown(name, message, **details):
    log.critical("ALERT unknown task %s: %r", name, message.headers)
