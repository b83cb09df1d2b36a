"""Redis's visibility timeout, as a clock that skips needs to know it."""

import math
import time
from typing import Any

from retrylab.record.real_time import RealTime
from retrylab.servers.client import connect
from retrylab.servers.namespace import Namespace


class Scans:
    """Works out when kombu will look for overdue messages, which it does on every tenth tick."""

    def __init__(self, consumer: Any, namespace: Namespace, ahead: float) -> None:
        self._namespace = namespace
        self._channel = channel = consumer.task_consumer.channel
        tick = getattr(channel, "unacked_restore_interval", 10) if consumer.hub else 1
        ticks = getattr(channel, "unacked_restore_throttle", 10) or 1
        to_go = 1 + -channel.qos._vrestore_count % ticks
        self._first = RealTime.monotonic() + ahead + tick * to_go
        self._period = tick * ticks
        key = getattr(channel, "global_keyprefix", "") + channel.unacked_index_key
        self.index = str(consumer.connection.virtual_host), key  # of when each message was taken

    def seconds_to_restore(self, ahead: float, within: float) -> float:
        database, key = self.index
        with connect(f"{self._namespace.url}/{database}") as broker:
            oldest = broker.zrange(key, 0, 0, withscores=True)
        taken_at = oldest[0][1] if oldest else math.inf
        overdue_in = taken_at + self._channel.visibility_timeout - time.time()
        if overdue_in >= within:
            return math.inf
        since_first = RealTime.monotonic() + ahead - self._first
        scans = max(0, math.ceil((since_first + max(0, overdue_in)) / self._period))
        return float(scans * self._period - since_first)

    def scan(self) -> None:
        self._channel.qos.restore_visible(num=self._channel.unacked_restore_limit, interval=1)


def age_unacknowledged(namespace: Namespace, database: str, key: str, seconds: float) -> None:
    with connect(f"{namespace.url}/{database}") as broker:
        if taken_at := broker.zrange(key, 0, -1, withscores=True):
            broker.zadd(key, {tag: at - seconds for tag, at in taken_at}, xx=True)
