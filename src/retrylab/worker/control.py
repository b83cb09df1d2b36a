"""Carry out the lab's control messages: skip a delay, copy a message, stop, and the like.

They do not go by Celery's remote control, which a project may have switched off.
"""

import socket
import threading
from contextlib import ExitStack
from json import loads
from typing import Any

from celery.exceptions import WorkerShutdown

from retrylab.record.patching import Function, Patch, apply
from retrylab.servers.client import connect
from retrylab.servers.namespace import Namespace
from retrylab.worker.clock import Clock
from retrylab.worker.crash_copies import ignore_rate_limit, queue_copy


class ControlListener:
    def __init__(self, namespace: Namespace, undo: ExitStack) -> None:
        self._namespace = namespace
        self._clock = Clock(namespace) if namespace.settings.skips_delays else None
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
            self._subscription.subscribe(self._namespace.key("control"))
            self._subscription.get_message(timeout=10)
            if not consumer.hub:  # gevent, which makes this thread a greenlet
                threading.Thread(target=self._handle, args=(consumer, None), daemon=True).start()
        if self._clock:
            self._clock.start(consumer)
        if consumer.hub:
            consumer.hub.add_reader(self._subscription.connection._sock, self._handle, consumer, 0)
        ready = original(consumer)
        if reply := self._answer_when_back:
            self._answer_when_back = ""
            self._answer(reply)
        return ready

    def _answer(self, reply: str) -> None:
        self._namespace.write("RPUSH", reply, "")

    def _answer_when_caught_up(self, consumer: Any, reply: str) -> None:
        """Reply once the acks and requeues that Celery has put off to its next turn are done."""
        if consumer._pending_operations:  # gevent's timer does not wait for that loop
            consumer.timer.call_after(0.01, self._answer_when_caught_up, (consumer, reply))
        else:
            self._answer(reply)

    def _handle(self, consumer: Any, timeout: float | None) -> None:
        while message := self._subscription.get_message(timeout=timeout):
            server = self._namespace.server_of(consumer)
            match loads(message["data"]):
                case _, {"to": name} if name not in ("", self._namespace.worker):
                    pass
                case "answer", {"reply": reply}:
                    consumer.timer.call_after(0, self._answer_when_caught_up, (consumer, reply))
                case "disconnect", {"reply": reply}:
                    self._answer_when_back = reply
                    server.socket_of(consumer).shutdown(socket.SHUT_RDWR)
                case "skip", request if self._clock:
                    self._clock.propose_skip(consumer, request)
                case "catch up", _ if self._clock:
                    self._clock.catch_up()
                case "consume", {"queue": queue}:
                    consumer.add_task_queue(queue)
                    server.stop_reading(consumer)
                case "copy", details:
                    queue_copy(**details)
                case "stop", _:
                    if server.has_visibility_timeout:
                        consumer.task_consumer.channel.qos.restore_at_shutdown = False
                    server.stop_reading(consumer)
                    raise WorkerShutdown
