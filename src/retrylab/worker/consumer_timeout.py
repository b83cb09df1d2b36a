"""How long RabbitMQ would let a worker hold a message, even where Redis stands in for it."""

from typing import Any

import celery

from retrylab.servers.addresses import AMQP_SCHEMES, scheme_of_broker
from retrylab.servers.namespace import Namespace

DEFAULT_SECONDS = 30 * 60


def consumer_timeout(request: Any, namespace: Namespace) -> float:
    """0 if the app's broker has none, or would itself have held this message."""
    app = request.app
    is_named = (
        app.conf.broker_write_url or namespace.for_project
    )  # a lesson's app gets Redis otherwise
    if not (namespace.on_rabbitmq or (is_named and scheme_of_broker(app).startswith(AMQP_SCHEMES))):
        return 0
    key = request.delivery_info.get("routing_key")
    queues = app.amqp.queues
    queue = queues.get(key) or next((q for q in queues.values() if q.routing_key == key), None)
    arguments = (queue and queue.queue_arguments) or {}
    stands_in = namespace.for_project and not namespace.on_rabbitmq
    if stands_in and queue and _is_delayed_natively(app, queue, arguments):
        return 0
    return float(arguments.get("x-consumer-timeout", DEFAULT_SECONDS * 1000) / 1000)


def _is_delayed_natively(app: Any, queue: Any, arguments: dict[str, Any]) -> bool:
    if celery.VERSION < (5, 5) or not app.conf.worker_detect_quorum_queues:
        return False
    return bool(arguments.get("x-queue-type") == "quorum" and queue.exchange.type != "direct")
