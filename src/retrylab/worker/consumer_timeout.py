"""How long RabbitMQ would let a worker hold a message, even where Redis stands in for it."""

from typing import Any

import celery

from retrylab.servers.apps import scheme_of_broker
from retrylab.servers.namespace import Namespace
from retrylab.servers.rabbitmq.virtual_hosts import VirtualHosts

DEFAULT_SECONDS = 30 * 60


def consumer_timeout(request: Any, namespace: Namespace) -> float:
    """Return the timeout, or 0 if the app's broker has none or would itself hold this message."""
    app, broker = request.app, namespace.settings.broker
    names_rabbitmq = scheme_of_broker(app).startswith(VirtualHosts.schemes)
    if not (names_rabbitmq or broker == VirtualHosts.name):
        return 0
    key = request.delivery_info.get("routing_key")
    queues = app.amqp.queues
    queue = queues.get(key) or next((q for q in queues.values() if q.routing_key == key), None)
    arguments = (queue and queue.queue_arguments) or {}
    stands_in = broker not in ("", VirtualHosts.name)
    if stands_in and queue and _is_delayed_natively(app, queue, arguments):
        return 0
    return float(arguments.get("x-consumer-timeout", DEFAULT_SECONDS * 1000) / 1000)


def _is_delayed_natively(app: Any, queue: Any, arguments: dict[str, Any]) -> bool:
    if celery.VERSION < (5, 5) or not app.conf.worker_detect_quorum_queues:
        return False
    return bool(arguments.get("x-queue-type") == "quorum" and queue.exchange.type != "direct")
