"""The patches that keep a process away from the user's own servers."""

from retrylab.record.patching import Patch
from retrylab.servers import apps, kombu_clients, redis_clients

_DIALS = "The user's own server is never dialled"
_OPEN = "A connection that is open already must not be used either"

# fmt: off
PATCHES = [
    Patch("celery:Celery._connection", apps.connect_broker, _DIALS),
    Patch("celery:Celery._get_backend", apps.connect_backend, _DIALS),
    Patch("celery.result:AsyncResult.__del__", apps.discard_handle,
          "A handle must not dial a Redis that is gone"),
    Patch("redis:Connection._connect", redis_clients.connect, _DIALS),
    Patch("redis:SSLConnection._connect", redis_clients.connect, _DIALS),
    Patch("redis:UnixDomainSocketConnection._connect", redis_clients.connect, _DIALS),
    Patch("redis:Sentinel.discover_master", redis_clients.discover_master, _DIALS),
    Patch("redis.asyncio:Connection._connect", redis_clients.connect_async, _DIALS),
    Patch("redis.asyncio:UnixDomainSocketConnection._connect", redis_clients.connect_async, _DIALS),
    Patch("redis.asyncio:Sentinel.discover_master", redis_clients.discover_master_async, _DIALS),
    Patch("redis.connection:AbstractConnection.send_packed_command", redis_clients.send, _OPEN),
    Patch("redis.asyncio.connection:AbstractConnection.send_packed_command",
          redis_clients.send_async, _OPEN),
    Patch("kombu:Connection.connected", kombu_clients.use, _DIALS),
    Patch("kombu:Connection.channel", kombu_clients.use, _DIALS),
    Patch("amqp:Connection.connect", kombu_clients.dial, "A shared RabbitMQ cannot be stopped"),
    Patch("kombu:Producer.publish", kombu_clients.publish, _OPEN),
    Patch("amqp.abstract_channel:AbstractChannel.send_method", kombu_clients.refuse_open_channel,
          _OPEN),
]
# fmt: on
