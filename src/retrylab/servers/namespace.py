"""A namespace: the private part of the lab's servers that one notebook, experiment or test has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from retrylab import limits
from retrylab.errors import LabError
from retrylab.record.real_time import new_id
from retrylab.servers.keyspace import Keyspace
from retrylab.servers.postgres.databases import PostgresDatabases
from retrylab.servers.rabbitmq.virtual_hosts import VirtualHosts
from retrylab.servers.redis.databases import RedisDatabases
from retrylab.servers.server import Broker, Server

NAMESPACES = "retrylab:namespaces"  # the ids of those that have not been freed
SERVERS: tuple[type[Server], ...] = (RedisDatabases, VirtualHosts, PostgresDatabases)


@dataclass(frozen=True)
class Settings:
    """What the caller and its workers have to agree on. The defaults are a notebook's."""

    skips_delays: bool = False
    keep: Sequence[str] = ()  # the user's servers that connections may really reach
    broker: str = ""  # the server for every app. Without one, each app's URL chooses
    follows_routes: bool = False  # the worker reads every queue that a message is sent to
    runs_cells: bool = True  # whose settings and signal receivers are kept apart from the shell's
    attempts_per_task: int = limits.ATTEMPTS_PER_TASK


class Namespace(Keyspace):
    def __init__(
        self, url: str, id: str, settings: Settings | None = None, worker: str = ""
    ) -> None:
        super().__init__(url, id, worker)
        self.settings = settings or Settings()
        self.servers = {kind.name: kind(self) for kind in SERVERS}
        self.brokers = {name: s for name, s in self.servers.items() if isinstance(s, Broker)}
        self.databases = cast(RedisDatabases, self.servers[RedisDatabases.name])
        self.postgres = cast(PostgresDatabases, self.servers[PostgresDatabases.name])
        self.closed = False
        self.queues: set[str] = set()  # those that this process has asked the worker to read
        self._presence: Any = None

    @classmethod
    def create(cls, url: str, settings: Settings | None = None) -> Self:
        """Make a new one. A runner frees it once this process has closed it, or has died."""
        namespace = cls(url, new_id(), settings)
        namespace._presence = namespace.redis.pubsub()
        namespace._presence.subscribe(namespace.key())
        namespace._presence.get_message(timeout=10)
        namespace.redis.sadd(NAMESPACES, namespace.id)
        return namespace

    def server_for(self, scheme: str) -> Broker | None:
        """Return the server that stands in for URLs with this scheme, if one does."""
        return next((s for s in self.brokers.values() if scheme.startswith(s.schemes)), None)

    def server_of(self, consumer: Any) -> Broker:
        """Return the server that a worker reads. Only kombu's in-memory transport has none."""
        return (
            self.server_for(consumer.connection.transport.driver_type) or self.brokers["rabbitmq"]
        )

    def problem(self) -> str | None:
        """Return why one of its servers cannot be used, with the remedy."""
        return next(filter(None, (server.problem() for server in self.servers.values())), None)

    def refuse_if_closed(self) -> None:
        """Stop a task in a thread, which may have outlived its block, from reaching a server."""
        if self.closed and not self.settings.runs_cells:
            raise LabError("This task has outlived its `real_worker`.")

    def skipped(self) -> float:
        """Return all the seconds that have been skipped so far."""
        return float(self.redis.get(self.key("skipped")) or 0)

    def discard_messages(self) -> None:
        for server in self.brokers.values():
            server.discard_messages()

    def free(self) -> None:
        """Delete all that it has on every server."""
        for server in self.servers.values():
            server.free()
        if keys := self.redis.keys(self.key("*")):
            self.redis.delete(*keys)
        self.redis.srem(NAMESPACES, self.id)

    def close(self) -> None:
        """Close this process's connections."""
        self.closed = True
        if self._presence:
            self._presence.close()
        for server in self.servers.values():
            server.close()
        self.redis.close()
