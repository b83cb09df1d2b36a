"""Move a worker on to the next thing that it waits for, and age what would have aged meanwhile."""

import heapq
import json
import math
from datetime import datetime
from typing import Any

from celery.worker import state

from retrylab.record.patching import Function, Patch
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import current_recorder, stamp_in
from retrylab.servers.namespace import Namespace
from retrylab.trace import events as ev
from retrylab.worker.consumer_timeout import consumer_timeout
from retrylab.worker.visibility import Scans, age_unacknowledged

_CONSUMER = "celery.worker.consumer.consumer:Consumer"
# What the worker's timer calls when a message is due, or a rate limit has a token.
_RELEASES = ("apply_eta_task", "_limit_post_eta", "_schedule_bucket_request")
REVOKE_SECONDS = 1  # how long a skip stands back for a `revoke()` that is on its way


class Clock:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._ahead = namespace.skipped()
        self._scans: Scans | None = None

    def start(self, consumer: Any) -> None:
        self._scans = None
        if self._namespace.server_of(consumer).has_visibility_timeout:
            self._scans = Scans(consumer, self._namespace, self._ahead)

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
        # Celery's timer counts from the machine's start. An earlier ETA would bypass it unseen.
        if request.eta:
            request._eta = max(request.eta, datetime.now(request.eta.tzinfo))
        request.retrylab_taken = current_recorder(), self._ahead

    def _hold(self, original: Function, consumer: Any, request: Any, *args: Any) -> Any:
        current_recorder().record(ev.Scheduled())
        return original(consumer, request, *args)

    def _release(self, original: Function, consumer: Any, request: Any) -> Any:
        recorder, ahead_then = request.retrylab_taken
        _age_dates(request, self._ahead - ahead_then)
        recorder.record(
            ev.Due(self._ahead - ahead_then, consumer_timeout(request, self._namespace))
        )
        return original(consumer, request)

    def propose_skip(
        self,
        consumer: Any,
        stream: str,
        seen: str,
        revoked: list[str],
        workers: int,
        waited: float = 0,
    ) -> None:
        """Say how far this worker could skip. The last of the `workers` to say so decides.

        `seen` is the last entry of the trace that the caller had read, when it found all idle.
        """
        self.catch_up(consumer)
        client = self._namespace.redis
        [(latest, _)] = client.xrevrange(stream, count=1)
        if latest != seen:
            return
        first_due = min((item.eta for item in _held(consumer.timer)), default=math.inf)
        until_due = first_due - RealTime.monotonic()
        revoking = waited < REVOKE_SECONDS and any(each not in state.revoked for each in revoked)
        # One that is due may only move on to its rate limit, of which the caller would not hear.
        if revoking or until_due <= 0:
            again = consumer, stream, seen, revoked, workers, waited + 0.01
            consumer.timer.call_after(0.01, self.propose_skip, again)
            return
        scans = self._scans
        until_scan = scans.seconds_to_restore(self._ahead, until_due) if scans else math.inf
        proposal = {
            "worker": self._namespace.worker,
            "seconds": min(until_due, until_scan),
            "scans": until_scan < until_due,
            "index": scans and scans.index,
        }
        key = self._namespace.key("proposals", seen)
        self._namespace.write("RPUSH", key, json.dumps(proposal))
        proposals = [json.loads(each) for each in client.lrange(key, 0, -1)]
        if len(proposals) == workers and client.delete(key):
            self._skip(consumer, proposals)

    def _skip(self, consumer: Any, proposals: list[dict[str, Any]]) -> None:
        nearest = min(proposals, key=lambda proposal: proposal["seconds"])
        if math.isinf(seconds := nearest["seconds"]):
            return
        for database, key in {tuple(each["index"]) for each in proposals if each["index"]}:
            age_unacknowledged(self._namespace, database, key, seconds)
        if nearest["scans"]:
            self._namespace.write("SET", self._namespace.key("scan", nearest["worker"]), "")
        self._namespace.age(seconds)
        current_recorder().record(ev.Skipped(seconds))
        self.catch_up(consumer)
        if proposals[1:]:
            self._namespace.send_control("catch up")

    def catch_up(self, consumer: Any) -> None:
        """Move on by whatever has been skipped since the last time, by any worker."""
        skipped = self._namespace.skipped()
        if seconds := skipped - self._ahead:
            self._ahead = skipped
            for bucket in filter(None, consumer.task_buckets.values()):
                bucket.timestamp -= seconds
            _bring_forward(consumer.timer, _held(consumer.timer), seconds)
        if self._scans and self._namespace.redis.delete(
            self._namespace.key("scan", self._namespace.worker)
        ):
            self._scans.scan()


def _held(timer: Any) -> list[Any]:
    return [item for item in timer._queue if _releases_a_message(item)]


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
    """Move a message's ETA and expiry back, also in what the task is told, which a retry copies."""
    for name in ("eta", "expires"):
        if seconds and (date := getattr(request, name)):
            aged = datetime.fromtimestamp(date.timestamp() - seconds, date.tzinfo)
            setattr(request, f"_{name}", aged)
            request.request_dict[name] = aged.isoformat()
