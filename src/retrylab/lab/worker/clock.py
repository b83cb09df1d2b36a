"""Move a worker on to the next thing that it waits for, and age what would have aged meanwhile."""

import heapq
import math
import time
from datetime import datetime
from typing import Any

from celery.worker import state

from retrylab.lab.lease import Lease, connect
from retrylab.record.patching import Function, Patch
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import current_recorder, stamp_in
from retrylab.trace import events as ev

_CONSUMER = "celery.worker.consumer.consumer:Consumer"
# What the worker's timer calls when a message is due, or a rate limit has a token.
_RELEASES = ("apply_eta_task", "_limit_post_eta", "_schedule_bucket_request")
REVOKE_SECONDS = 1  # how long a skip stands back for a `revoke()` that is on its way


class Clock:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._ahead = lease.skipped()
        self._first_scan = self._scan_period = 0.0

    def start(self, consumer: Any) -> None:
        """kombu looks for overdue messages on every tenth tick, and may have counted one."""
        channel = consumer.task_consumer.channel
        tick = getattr(channel, "unacked_restore_interval", 10) if consumer.hub else 1
        ticks = getattr(channel, "unacked_restore_throttle", 10) or 1
        to_go = 1 + -channel.qos._vrestore_count % ticks
        self._first_scan = RealTime.monotonic() + self._ahead + tick * to_go
        self._scan_period = tick * ticks

    def patches(self) -> list[Patch]:
        held = "No signal says that a message waits for its time, or that this has come"
        return [
            Patch("celery.worker.request:Request.__init__", self._take, "Its dates must age"),
            Patch(f"{_CONSUMER}._limit_task", self._hold, held),
            Patch(f"{_CONSUMER}.apply_eta_task", self._release, held),
            Patch(f"{_CONSUMER}._limit_move_to_pool", self._release, held),
        ]

    def _take(self, original: Function, request: Any, /, *args: Any, **kwargs: Any) -> None:
        original(request, *args, **kwargs)
        stamp = stamp_in(request.request_dict) or {}
        _age_dates(request, self._ahead - float(stamp.get("skipped", self._ahead)))
        request.retrylab_taken = current_recorder(), self._ahead

    def _hold(self, original: Function, consumer: Any, request: Any, *args: Any) -> Any:
        current_recorder().record(ev.Scheduled())
        return original(consumer, request, *args)

    def _release(self, original: Function, consumer: Any, request: Any) -> Any:
        recorder, ahead_then = request.retrylab_taken
        _age_dates(request, self._ahead - ahead_then)
        recorder.record(ev.Due(self._ahead - ahead_then))
        return original(consumer, request)

    def skip(
        self, consumer: Any, stream: str, seen: str, revoked: list[str], waited: float = 0
    ) -> None:
        """`seen` is the last that the caller had read of the record, when it found all quiet."""
        [(latest, _)] = self._lease.redis.xrevrange(stream, count=1)
        if latest != seen:
            return
        if not (held := [item for item in consumer.timer._queue if _releases_a_message(item)]):
            return
        until_due = min(item.eta for item in held) - RealTime.monotonic()
        revoking = waited < REVOKE_SECONDS and any(each not in state.revoked for each in revoked)
        # One that is due may only move on to its rate limit, of which the caller would not hear.
        if revoking or until_due <= 0:
            again = consumer, stream, seen, revoked, waited + 0.01
            consumer.timer.call_after(0.01, self.skip, again)
            return
        channel = consumer.task_consumer.channel
        index = getattr(channel, "global_keyprefix", "") + channel.unacked_index_key
        with connect(f"{self._lease.url}/{consumer.connection.virtual_host}") as broker:
            taken_at = dict(broker.zrange(index, 0, -1, withscores=True))
            oldest = min(taken_at.values(), default=math.inf)
            overdue_in = oldest + channel.visibility_timeout - time.time()
            seconds = until_due
            if overdue_in < until_due:
                seconds = min(until_due, self._until_scan(overdue_in))
            if taken_at:
                broker.zadd(index, {tag: at - seconds for tag, at in taken_at.items()}, xx=True)
        self._lease.age(seconds)
        self._ahead += seconds
        for bucket in filter(None, consumer.task_buckets.values()):
            bucket.timestamp -= seconds
        _bring_forward(consumer.timer, held, seconds)
        current_recorder().record(ev.Skipped(seconds))
        if seconds < until_due:
            channel.qos.restore_visible(num=channel.unacked_restore_limit, interval=1)

    def _until_scan(self, at_least: float) -> float:
        since_first = RealTime.monotonic() + self._ahead - self._first_scan
        scans = max(0, math.ceil((since_first + max(0, at_least)) / self._scan_period))
        return scans * self._scan_period - since_first


def _releases_a_message(item: Any) -> bool:
    return not item.entry.canceled and getattr(item.entry.fun, "__name__", "") in _RELEASES


def _bring_forward(timer: Any, held: list[Any], seconds: float) -> None:
    if isinstance(timer._queue, list):  # a heap
        moved = set(map(id, held))
        timer._queue[:] = [item for item in timer._queue if id(item) not in moved]
        heapq.heapify(timer._queue)
    else:  # a greenlet for each
        for item in held:
            item.kill()
    for item in held:
        timer._enter(item.eta - seconds, item.priority, item.entry)


def _age_dates(request: Any, seconds: float) -> None:
    """A retry copies `expires` from what the task is told, so that must age too."""
    for name in ("eta", "expires"):
        if seconds and (date := getattr(request, name)):
            aged = datetime.fromtimestamp(date.timestamp() - seconds, date.tzinfo)
            setattr(request, f"_{name}", aged)
            request.request_dict[name] = aged.isoformat()
