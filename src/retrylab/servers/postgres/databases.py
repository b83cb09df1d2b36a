"""A namespace's PostgreSQL. Each has a server to itself, so an outage touches no other."""

import contextlib
import hashlib
import os
import socket
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from retrylab.errors import LabError
from retrylab.notices import notice
from retrylab.servers import on_demand
from retrylab.servers.addresses import add_lab_server, host_name
from retrylab.servers.keyspace import Keyspace
from retrylab.servers.postgres.cluster import Cluster
from retrylab.servers.postgres.container import POSTGRES_VARIABLE, ContainerPostgres
from retrylab.servers.postgres.private import PrivatePostgres
from retrylab.servers.server import Server

NOT_ANSWERING = "The lab's PostgreSQL is not answering: start your worker again."
ON_POSTGRES = "_retrylab_on_postgres"  # an attribute of each result backend that goes there
_SSL_REQUEST = bytes.fromhex("0000000804d2162f")  # which a server answers before any login


class PostgresDatabases(Server):
    name = "postgres"
    title = "PostgreSQL"

    def __init__(self, keys: Keyspace) -> None:
        super().__init__(keys)
        self._cluster: Cluster | None = None  # in the caller only
        self.last_url = ""
        self.after_outage: list[Callable[[], object]] = []  # called in the caller's thread
        self._is_stopped = self._is_freed = False
        self._starting = threading.RLock()

    def url(self) -> str:
        """Return the server's address, and start it if nothing has needed it yet."""
        if self._is_freed:
            raise LabError("This block's results were deleted when the next `real_worker` began.")
        with self._starting:
            while not (stored := self._keys.redis.hget(self._keys.key(self.name), "url")):
                self.start()
        # A container has its own way to the server.
        self.last_url = cluster.url if (cluster := self._in_the_service()) else stored
        add_lab_server(self.last_url, 5432)
        return self.last_url

    def _in_the_service(self) -> Cluster | None:
        service = os.environ.get(POSTGRES_VARIABLE)
        port = service and self._keys.redis.hget(self._keys.key(self.name), "port")
        return ContainerPostgres(service, int(port), self._keys.id) if service and port else None

    def start(self) -> None:
        without = "This worker started without PostgreSQL: give its own app that result backend."
        on_demand.leave_to_the_caller(self._keys, self.name, without)
        with self._starting, notice() as say:
            if self._cluster and not self.problem():
                return
            say("Starting PostgreSQL.")
            self.close()
            service = os.environ.get(POSTGRES_VARIABLE)
            service = service or on_demand.start_container(self._keys, self.name)
            cluster = (
                ContainerPostgres.on_a_free_port(service, self._keys.id)
                if service
                else PrivatePostgres()
            )
            with contextlib.ExitStack() as unless_started:
                unless_started.callback(cluster.close)
                cluster.start()
                port = ("port", str(cluster.port)) if service else ()
                self._keys.write("HSET", self._keys.key(self.name), "url", cluster.url, *port)
                self._cluster = cluster
                unless_started.pop_all()

    def stores_results_of(self, backend: Any) -> bool:
        return bool(getattr(backend, ON_POSTGRES, bool)())

    def stop(self) -> None:
        """Stop the server until `resume`, and end every connection to it."""
        self.url()
        assert self._cluster
        self._is_stopped = True
        self._cluster.stop()

    def resume(self, loses_data: bool) -> None:
        assert self._cluster
        self._is_stopped = False
        self._cluster.start(empty=loses_data)
        for callback in self.after_outage:
            callback()

    def problem(self) -> str | None:
        if not self._cluster or self._is_stopped:
            return None
        parts = urlsplit(self._cluster.url)
        address = (parts.hostname or "", parts.port or 5432)
        with contextlib.suppress(OSError), socket.create_connection(address, 30) as probe:
            probe.sendall(_SSL_REQUEST)  # Docker's proxy would accept a connection in any case
            if probe.recv(1):
                return None
        return NOT_ANSWERING

    def free(self) -> None:
        self._is_freed = True
        if cluster := self._in_the_service():  # where it outlives a caller that is killed
            cluster.close()

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()
        self._cluster = None


def schema_for(host: str | None, port: int | str | None, database: str | None) -> str:
    """Return the schema that stands in for a user's database, so that two share no results."""
    name = f"{host_name(host)}:{port or 5432}/{database or ''}"
    return f"results_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def create_schemas(cursor: Any, *names: str) -> None:
    """Create those that are missing. Other processes wait until the cursor's transaction ends."""
    cursor.execute("SELECT pg_advisory_xact_lock(0)")
    for name in names:
        quoted = name.replace('"', '""')
        cursor.execute(f'CREATE SCHEMA IF NOT EXISTS "{quoted}"')
