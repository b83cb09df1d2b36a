"""Redis's visibility timeout, as a clock that skips needs to know it."""

import math
from time import time  # as kombu has it, so that a test's patch reaches both or neither
from typing import Any

from retrylab.servers.client import connect
from retrylab.servers.namespace import Namespace


class Scans:
    """Works out when kombu will look for overdue messages, which it does on every tenth tick."""

    def __init__(self, consumer: Any, namespace: Namespace, now: float) -> None:
        self._namespace = namespace
        self._channel = channel = consumer.task_consumer.channel
        tick = getattr(channel, "unacked_restore_interval", 10) if consumer.hub else 1
        ticks = getattr(channel, "unacked_restore_throttle", 10) or 1
        to_go = 1 + -channel.qos._vrestore_count % ticks
        self._first = now + tick * to_go
        self._period = tick * ticks
        key = getattr(channel, "global_keyprefix", "") + channel.unacked_index_key
        self.index = str(consumer.connection.virtual_host), key  # of when each message was taken
        self._none_before = -math.inf  # no message is overdue until then

    def seconds_to_restore(self, now: float, within: float) -> float:
        """Return the time until a scan that will find a message, if one is overdue that soon."""
        if now + within < self._none_before:
            return math.inf
        database, key = self.index
        with connect(f"{self._namespace.url}/{database}") as broker:
            oldest = broker.zrange(key, 0, 0, withscores=True)
        overdue_in = self._channel.visibility_timeout + (oldest[0][1] - time() if oldest else 0)
        self._none_before = now + overdue_in
        if not oldest or overdue_in >= within:
            return math.inf
        since_first = now - self._first
        scans = max(0, math.ceil((since_first + max(0, overdue_in)) / self._period))
        return float(scans * self._period - since_first)

    def scan(self) -> None:
        self._channel.qos.restore_visible(num=self._channel.unacked_restore_limit, interval=1)


def renew_unacknowledged(
    namespace: Namespace, index: list[str], tags: list[str], seconds: float
) -> None:
    """Count these messages as taken at the end of a skip of so many seconds."""
    database, key = index
    with connect(f"{namespace.url}/{database}") as broker:
        broker.zadd(key, dict.fromkeys(tags, time() + seconds), xx=True)
