"""Servers that stand for a user's own."""

import contextlib
from urllib.parse import urlsplit

from retrylab.servers.addresses import lab_servers
from retrylab.servers.redis.private import PrivateRedis


@contextlib.contextmanager
def users_redis():
    """Yield the URL of a running Redis that this process does not take for the lab's."""
    server = PrivateRedis()
    url = server.start()
    lab_servers.remove(("localhost", urlsplit(url).port, urlsplit(url).password))
    try:
        yield url
    finally:
        server.stop()
