"""What a caller can ask of a running worker: to skip, copy a message, stop, and the like.

Not by Celery's remote control, which a project may have switched off.
"""

import json
import socket
import threading
from contextlib import ExitStack
from typing import Any

from celery.exceptions import WorkerShutdown

from retrylab.record.patching import Function, Patch, apply
from retrylab.servers.namespace import Namespace, connect, write_anyway
from retrylab.worker.clock import Clock
from retrylab.worker.crash_copies import ignore_rate_limit, queue_copy
from retrylab.worker.visibility import is_on_redis


class Orders:
    def __init__(self, namespace: Namespace, undo: ExitStack) -> None:
        self._namespace = namespace
        self._clock = Clock(namespace) if namespace.skips_delays else None
        self._subscription: Any = None
        self._undo = undo
        self._answer_when_back = ""
        ready = "celery.worker.consumer.consumer:Consumer.on_ready"
        apply([Patch(ready, self._listen, "`worker_ready` misses a reconnection")], undo)
        if self._clock:
            apply(self._clock.patches(), undo)
        limit = "celery.worker.consumer.consumer:Consumer._limit_task"
        apply([Patch(limit, ignore_rate_limit, "Each worker has a rate limit of its own")], undo)

    def _listen(self, original: Function, consumer: Any) -> Any:
        if self._subscription is None:
            client = self._undo.enter_context(connect(self._namespace.url, timeout=None))
            self._subscription = self._undo.enter_context(client.pubsub())
            self._subscription.subscribe(self._namespace.key("orders"))
            self._subscription.get_message(timeout=10)
            if not consumer.hub:  # gevent, which makes this thread a greenlet
                threading.Thread(target=self._obey, args=(consumer, None), daemon=True).start()
        if self._clock:
            self._clock.start(consumer)
        if consumer.hub:
            consumer.hub.add_reader(self._subscription.connection._sock, self._obey, consumer, 0)
        ready = original(consumer)
        if reply := self._answer_when_back:
            self._answer_when_back = ""
            self._answer(reply)
        return ready

    def _answer(self, reply: str) -> None:
        write_anyway(self._namespace.redis, ["RPUSH", reply, ""])

    def _answer_when_caught_up(self, consumer: Any, reply: str) -> None:
        """Celery puts off each ack and requeue to its loop's next turn, ahead of the timer."""
        if consumer._pending_operations:  # gevent's timer does not wait for that loop
            consumer.timer.call_after(0.01, self._answer_when_caught_up, (consumer, reply))
        else:
            self._answer(reply)

    def _obey(self, consumer: Any, timeout: float | None) -> None:
        while message := self._subscription.get_message(timeout=timeout):
            match json.loads(message["data"]):
                case _, {"to": name} if name != self._namespace.worker:
                    pass
                case "answer", {"reply": reply}:
                    consumer.timer.call_after(0, self._answer_when_caught_up, (consumer, reply))
                case "disconnect", {"reply": reply}:
                    self._answer_when_back = reply
                    _cut_connection(consumer)
                case "skip", details if self._clock:
                    self._clock.propose_skip(consumer, **details)
                case "catch up", _ if self._clock:
                    self._clock.catch_up(consumer)
                case "consume", {"queue": queue}:
                    consumer.add_task_queue(queue)
                    self._interrupt_read(consumer)
                case "copy", details:
                    queue_copy(**details)
                case "start no more", _:
                    consumer.pool.on_apply = lambda *args, **kwargs: None
                    self._answer(self._namespace.key("starts no more"))
                case "stop", _:
                    if is_on_redis(consumer):
                        consumer.task_consumer.channel.qos.restore_at_shutdown = False
                    self._interrupt_read(consumer)
                    raise WorkerShutdown

    def _interrupt_read(self, consumer: Any) -> None:
        """The worker is waiting on its old queues, and would go on for up to a second."""
        for client in self._namespace.redis.client_list():
            if (client["cmd"], client["db"]) == ("brpop", str(consumer.connection.virtual_host)):
                self._namespace.redis.client_unblock(client["id"])


def _cut_connection(consumer: Any) -> None:
    if is_on_redis(consumer):
        sockets = [consumer.task_consumer.channel.client.connection._sock]
    else:
        sockets = [consumer.connection.connection.sock]
    for each in sockets:
        each.shutdown(socket.SHUT_RDWR)
