"""Move a worker on to the next thing that it waits for, and age what would have aged meanwhile."""

import math
from datetime import datetime
from json import dumps, loads
from typing import Any

from celery.worker import state

from retrylab.record.patching import Function, Patch
from retrylab.record.real_time import RealTime, celery_time
from retrylab.record.recorder import current_recorder, stamp_in
from retrylab.record.sending import CHORD_UNLOCK
from retrylab.servers.namespace import Namespace
from retrylab.trace import events as ev
from retrylab.worker import wall_clock
from retrylab.worker.consumer_timeout import consumer_timeout
from retrylab.worker.held import Held, HeldMessages
from retrylab.worker.visibility import Scans, renew_unacknowledged

_CONSUMER = "celery.worker.consumer.consumer:Consumer"
REVOKE_SECONDS = 1  # how long a skip stands back for a `revoke()` that is on its way
POLL_SECONDS = 1  # after a skip, until the next poll of a chord that was passed over


class Clock:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._held: HeldMessages
        self._scans: Scans | None = None
        self._has_company = False  # so another worker may skip, and be heard of only later
        self._releasing = 0  # messages that are held no longer, which the trace does not say yet
        self._polls: list[str] = []  # the deliveries that this worker's last proposal passed over

    def start(self, consumer: Any) -> None:
        wall_clock.catch_up(self._namespace)  # others may have skipped while it was connecting
        self._scans = None
        if self._namespace.server_of(consumer).has_visibility_timeout:
            self._scans = Scans(consumer, self._namespace, self._held.now())

    def patches(self) -> list[Patch]:
        due = "No signal says that a message's time has come"
        dated = "It must be dated by the clock that all the workers share"
        return [
            Patch(f"{_CONSUMER}.__init__", self._use_timer, "Its timer must follow the skips"),
            Patch("kombu.utils.limits:monotonic", self._monotonic, "So must its rate limits"),
            Patch("kombu.transport.redis:QoS.append", self._on_time, dated),
            Patch("celery.worker.request:Request.__init__", self._take, dated),
            Patch(f"{_CONSUMER}.apply_eta_task", self._release, due),
            Patch(f"{_CONSUMER}._limit_move_to_pool", self._release, due),
        ]

    @property
    def _ahead(self) -> float:
        return wall_clock.ahead(self._namespace)

    def _use_timer(self, original: Function, consumer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(consumer, *args, **kwargs)
        self._held = HeldMessages(consumer.timer.schedule, self._namespace)

    def _monotonic(self, _: Function) -> float:
        return RealTime.monotonic() + self._ahead

    def _on_time(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self._has_company:
            wall_clock.catch_up(self._namespace)
        return original(*args, **kwargs)

    def _take(self, original: Function, request: Any, /, *args: Any, **kwargs: Any) -> None:
        self._on_time(original, request, *args, **kwargs)
        # Celery's timer counts from the machine's start. An earlier ETA would bypass it unseen.
        if request.eta:
            request._eta = max(request.eta, datetime.now(request.eta.tzinfo))
        request.retrylab_taken = current_recorder(), self._ahead, RealTime.monotonic()

    def _release(self, original: Function, consumer: Any, request: Any) -> Any:
        recorder, ahead_then, _ = request.retrylab_taken
        # A poll that has been passed over stands for many, each of them held for a moment.
        timeout = 0 if request.name == CHORD_UNLOCK else consumer_timeout(request, self._namespace)
        self._releasing += 1
        try:
            recorder.record(ev.Due(self._ahead - ahead_then, timeout))
        finally:
            self._releasing -= 1
        return original(consumer, request)

    def propose_skip(self, consumer: Any, request: dict[str, Any], waited: float = 0) -> None:
        """Say how far this worker could skip. The last of the workers to say so decides.

        `Lab` describes the request.
        """
        namespace, client = self._namespace, self._namespace.redis
        if self._has_company or request["workers"] > 1:
            self.catch_up()
        self._has_company = request["workers"] > 1
        if namespace.worker in request["if_full"] and not self._prefetch_is_full(consumer):
            return
        # Under gevent, a message may fall due while Redis answers. So look at the timer first.
        held = self._held.first(but=request["polls"])
        until_due = 0 if self._releasing else self._seconds_until(held)
        [(latest, _)] = client.xrevrange(request["stream"], count=1)
        if latest != request["seen"]:
            return
        self._polls = request["polls"]
        revoking = any(each not in state.revoked for each in request["revoked"])
        # One that is due may only move on to its rate limit, of which the caller would not hear.
        if (revoking and waited < REVOKE_SECONDS) or until_due <= 0:
            consumer.timer.call_after(0.01, self.propose_skip, (consumer, request, waited + 0.01))
            return
        scans = self._scans
        until_scan = scans.seconds_to_restore(self._held.now(), until_due) if scans else math.inf
        proposals = [
            {
                "worker": namespace.worker,
                "seconds": min(until_due, until_scan),
                "scans": until_scan < until_due,
                "index": scans and scans.index,
                "polls": [each.message.delivery_tag for each in self._passed_over()],
            }
        ]
        if self._has_company:
            key = namespace.key("proposals", latest)
            namespace.write("RPUSH", key, dumps(proposals[0]))
            proposals = [loads(each) for each in client.lrange(key, 0, -1)]
            if len(proposals) != request["workers"] or not client.delete(key):
                return
        self._skip(proposals)

    def _prefetch_is_full(self, consumer: Any) -> bool:
        """Say whether the messages that this worker holds leave it no room for another."""
        limited = sum(len(each.contents) for each in consumer.task_buckets.values() if each)
        # Celery raises the limit for each countdown. On RabbitMQ 4, its consumer keeps the old one.
        is_fixed = not self._scans and consumer.connection.qos_semantics_matches_spec
        limit = consumer.initial_prefetch_count if is_fixed else consumer.qos.value
        return bool(0 < limit <= limited + len([*self._held.requests()]))

    def _seconds_until(self, held: Held | None) -> float:
        if not held:
            return math.inf
        seconds = held.due - self._held.now()
        if held.request and seconds > 0:
            # A clock that the test has frozen has missed the real time since the message came.
            missed = RealTime.monotonic() - held.request.retrylab_taken[2]
            by_date = round(held.request.eta.timestamp() - celery_time(), 6)
            if seconds - 0.01 < by_date < seconds + missed + 0.01:
                return float(max(by_date, seconds))
        return seconds

    def _passed_over(self) -> list[Any]:
        requests = self._held.requests() if self._polls else ()
        return [r for r in requests if (stamp_in(r.request_dict) or {})["delivery"] in self._polls]

    def _skip(self, proposals: list[dict[str, Any]]) -> None:
        namespace = self._namespace
        nearest = min(proposals, key=lambda proposal: proposal["seconds"])
        if math.isinf(seconds := nearest["seconds"]):
            return
        for each in proposals:
            if each["index"] and each["polls"]:
                renew_unacknowledged(namespace, each["index"], each["polls"], seconds)
        if nearest["scans"]:
            namespace.write("SET", namespace.key("scan", nearest["worker"]), "")
        expiries = namespace.databases.expiries
        if self._has_company:
            expiries.close()
        (expiries.age_all if self._has_company else expiries.age)(seconds)
        wall_clock.move_to(namespace, self._ahead + seconds)
        namespace.write("SET", namespace.key("skipped"), str(self._ahead))
        current_recorder().record(ev.Skipped(seconds))
        if self._has_company:
            namespace.send_control("catch up")
        self._move_on(may_scan=nearest["scans"])

    def catch_up(self) -> None:
        """Move on by whatever another worker has skipped."""
        wall_clock.catch_up(self._namespace)
        self._move_on(may_scan=True)

    def _move_on(self, may_scan: bool) -> None:
        namespace = self._namespace
        if self._polls:
            self._held.postpone(self._polls, self._held.now() + POLL_SECONDS)
            self._polls = []
        self._held.set_alarm()
        key = namespace.key("scan", namespace.worker)
        if may_scan and self._scans and namespace.redis.delete(key):
            self._scans.scan()
