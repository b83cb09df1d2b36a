"""Tasks that read the clock, or that leave a `get()` with nothing to wait for."""

import socket
import time
from datetime import UTC, datetime

import redis
from celery import Celery
from celery.exceptions import Ignore
from django.core.cache.backends.locmem import LocMemCache

_unused = socket.socket()  # a port of our own, on which nothing listens
_unused.bind(("127.0.0.1", 0))
URL = f"redis://127.0.0.1:{_unused.getsockname()[1]}"

app = Celery("clock", broker=f"{URL}/0", backend=f"{URL}/1")
cache = LocMemCache("clock", {})
keys = redis.Redis.from_url(f"{URL}/2")


@app.task(bind=True, max_retries=None, shared=False)
def poll_until(self, deadline):
    if time.time() < deadline:
        raise self.retry(countdown=60)
    return self.request.retries + 1


@app.task(bind=True, max_retries=None, shared=False)
def not_before(self, timestamp):
    if datetime.now(UTC) < (due := datetime.fromtimestamp(timestamp, UTC)):
        raise self.retry(eta=due)
    return self.request.retries + 1


@app.task(shared=False)
def mark():
    return cache.add("mark", 1, timeout=100)


@app.task(shared=False)
def lives(*names):
    return [keys.ttl(name) for name in names]


@app.task(bind=True, max_retries=None, shared=False)
def again(self, times, countdown):
    if self.request.retries < times:
        raise self.retry(countdown=countdown)
    return times


@app.task(rate_limit="1/m", shared=False)
def limited():
    return time.time()


@app.task(shared=False)
def ignored():
    raise Ignore


@app.task(shared=False)
def total(numbers):
    return sum(numbers)
