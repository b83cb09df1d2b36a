"""A namespace's virtual hosts, on the configured RabbitMQ, the containers' or a private one."""

import atexit
import contextlib
import hashlib
import os
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from retrylab.errors import LabError
from retrylab.notices import notice
from retrylab.servers import on_demand
from retrylab.servers.addresses import SecretUrl, add_lab_server, host_name
from retrylab.servers.client import has_listener
from retrylab.servers.keyspace import Keyspace
from retrylab.servers.rabbitmq.admin import NOT_ANSWERING, RABBITMQ_VARIABLE, RabbitMQ
from retrylab.servers.rabbitmq.private import PrivateRabbitMQ
from retrylab.servers.server import Broker

_private = PrivateRabbitMQ()
_latest: RabbitMQ | None = None
_starting = threading.Lock()
atexit.register(lambda: _private.stop())

CUT_OFF = "cut off from rabbitmq"  # the key that has the namespace's connections refused


class VirtualHosts(Broker):
    name = "rabbitmq"
    title = "RabbitMQ"
    schemes = ("amqp", "pyamqp", "librabbitmq")
    transport = "pyamqp"

    def __init__(self, keys: Keyspace) -> None:
        super().__init__(keys)
        self._urls: dict[str, str] = {}
        self._own: PrivateRabbitMQ | None = None

    def admin(self) -> RabbitMQ | None:
        """Return the server, or None until something has needed it."""
        if not (url := self._keys.redis.get(self._keys.key(self.name))):
            return None
        server = RabbitMQ(os.environ.get(RABBITMQ_VARIABLE) or url)  # a container has its own way
        add_lab_server(server.url, 5672)
        return server

    def use(self, server: RabbitMQ) -> None:
        self._keys.write("SET", self._keys.key(self.name), server.url)
        self._urls.clear()

    def start(self) -> None:
        global _latest
        without = "This worker started without RabbitMQ: give its own app an amqp:// broker."
        on_demand.leave_to_the_caller(self._keys, self.name, without)
        self.close()  # it has lost any server of its own
        with _starting, notice() as say:
            if url := os.environ.get(RABBITMQ_VARIABLE):
                _latest = RabbitMQ(url)
            if not (_latest and _latest.answers()):
                if url:
                    raise on_demand.not_running(self.title, self.name)
                say("Starting RabbitMQ, which takes some seconds.")
                url = on_demand.start_container(self._keys, self.name)
                _latest = RabbitMQ(url) if url else _private.start()
            self.use(_latest)

    def problem(self) -> str | None:
        server = None if self._keys.down else self.admin()
        return NOT_ANSWERING if server and not server.answers() else None

    def take_over(self) -> bool:
        """Make the server this namespace's own, if no other uses it. Later ones start another."""
        global _private, _latest
        with _starting:
            # Experiments, which run in threads, would find it shared or not by chance.
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and _private.server == self.admin() and not self._is_shared():
                self._own, _private, _latest = _private, PrivateRabbitMQ(), None
                atexit.register(self._own.stop)
        return bool(self._own)

    def _is_shared(self) -> bool:
        client, ours = self._keys.redis, self._keys.key(self.name)
        keys = (key for key in client.keys(f"retrylab:*:{self.name}") if key != ours)
        users = (key.rpartition(":")[0] for key in keys if client.get(key) == client.get(ours))
        return any(has_listener(client, namespace) for namespace in users)

    def stop(self) -> None:
        """Shut the server down or, if others use it, cut this namespace off from it."""
        if self._own:
            self._own.halt()
        self._keys.write("SET", self._keys.key(CUT_OFF), "")  # until its virtual hosts are back
        self._for_each(RabbitMQ.close_connections)

    def resume(self, loses_data: bool) -> None:
        if self._own:
            self._own.resume(loses_data)
        if loses_data:
            self._for_each(RabbitMQ.remove)
            self._for_each(RabbitMQ.add)
        self._keys.redis.delete(self._keys.key(CUT_OFF))

    def close(self) -> None:
        global _private, _latest
        own, self._own = self._own, None
        with _starting if own else contextlib.nullcontext():
            if own and not _private.server:  # which spares the next namespace a start
                _private, _latest = own, own.server
            elif own:
                own.stop()

    def url_for(self, url: str) -> str:
        parts = urlsplit(url.partition(";")[0])
        if parts.path.startswith(f"/{self._keys.id}-"):
            return url
        name = f"{host_name(parts.hostname)}:{parts.port or 5672} {unquote(parts.path[1:]) or '/'}"
        if name not in self._urls:
            while not (server := self.admin()):
                self.start()
            virtual_host = f"{self._keys.id}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
            self._keys.write("SADD", self._keys.key("virtual hosts"), virtual_host)
            server.add(virtual_host)
            self._urls[name] = SecretUrl(server.address_of(virtual_host))
        return self._urls[name]

    def reset_login(self, connection: Any) -> None:
        connection.ssl, connection.login_method = False, None

    def may_deliver_from(self, broker: str) -> bool:
        server = self.admin()
        return bool(server and broker in self._names() and server.may_deliver_from(broker))

    def discard_messages(self) -> None:
        self._for_each(RabbitMQ.delete_queues)
        self._for_each(RabbitMQ.delete_exchanges)

    def free(self) -> None:
        self._for_each(RabbitMQ.remove)

    def socket_of(self, consumer: Any) -> Any:
        return consumer.connection.connection.sock

    def _names(self) -> set[str]:
        return set(self._keys.redis.smembers(self._keys.key("virtual hosts")))

    def _for_each(self, act: Callable[[RabbitMQ, str], None]) -> None:
        if server := self.admin():
            with contextlib.suppress(LabError):  # it has gone, and they with it
                for virtual_host in self._names():
                    act(server, virtual_host)
