"""Get a namespace a RabbitMQ: the one that is configured, the containers', or else a private one."""  # noqa: E501

import atexit
import os
import threading
import uuid

from retrylab.errors import LabError
from retrylab.servers.namespace import Namespace, has_listener
from retrylab.servers.notices import notice
from retrylab.servers.rabbitmq.admin import RABBITMQ_VARIABLE, RabbitMQ
from retrylab.servers.rabbitmq.private import PrivateRabbitMQ

# `retrylab start --docker` listens here, for the key at which to give its server's address.
WANTED = "retrylab:rabbitmq wanted"
# A worker starts no server. It fails with this, and is started again once there is one.
WORKER_HAS_NONE = "This worker started without RabbitMQ: give its own app an amqp:// broker."

_private = PrivateRabbitMQ()
_latest: RabbitMQ | None = None
_starting = threading.Lock()
atexit.register(_private.stop)


def supply(namespace: Namespace) -> None:
    global _latest
    if namespace.worker:
        raise LabError(WORKER_HAS_NONE)
    with _starting, notice() as say:
        if url := os.environ.get(RABBITMQ_VARIABLE):
            _latest = RabbitMQ(url)
        if not (_latest and _latest.answers()):
            if url:
                raise LabError(
                    "The lab's RabbitMQ is not running: start it with"
                    " `docker compose -f docker/compose.yaml up --wait rabbitmq`."
                )
            say("Starting RabbitMQ, which takes some seconds.")
            _latest = _from_the_containers(namespace) or _private.start()
        namespace.use(_latest)


def _from_the_containers(namespace: Namespace) -> RabbitMQ | None:
    reply = namespace.key("reply", uuid.uuid4().hex)
    namespace.redis.publish(WANTED, reply)
    while has_listener(namespace.redis, WANTED):
        if answer := namespace.redis.blpop(reply, 1):
            if not answer[1].startswith("amqp://"):
                raise LabError(answer[1])
            return RabbitMQ(answer[1])
    return None
