"""A running RabbitMQ, through its management API."""

import base64
import contextlib
import http.client
from dataclasses import dataclass, field
from json import loads
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

import amqp

from retrylab.errors import LabError

# As amqp://USER:PASSWORD@HOST:PORT?admin=PORT. Without it, a process starts a server of its own.
RABBITMQ_VARIABLE = "RETRYLAB_RABBITMQ_URL"
NOT_ANSWERING = "The lab's RabbitMQ is not answering: start your worker again."


@dataclass(frozen=True)
class RabbitMQ:
    url: str = field(repr=False)

    def address_of(self, virtual_host: str) -> str:
        return f"amqp://{urlsplit(self.url).netloc}/{virtual_host}"

    def answers(self) -> bool:
        with contextlib.suppress(LabError):
            return bool(self._ask("GET", "whoami"))
        return False

    def add(self, virtual_host: str) -> None:
        self._ask("PUT", "vhosts", virtual_host)

    def remove(self, virtual_host: str) -> None:
        self._ask("DELETE", "vhosts", virtual_host)

    def close_connections(self, virtual_host: str) -> None:
        """Close them as a shutdown does, with CONNECTION_FORCED."""
        # With its statistics off, the API lists connections only by user.
        user = urlsplit(self.url).username or ""
        for connection in self._ask("GET", "connections", "username", user) or ():
            if connection["vhost"] == virtual_host:
                self._ask("DELETE", "connections", connection["name"])

    def may_deliver_from(self, virtual_host: str) -> bool:
        """Say whether a message waits in a queue that is read, or that passes messages on."""
        parts = urlsplit(self.url)
        address = f"{parts.hostname}:{parts.port}"
        queues = self._ask("GET", "queues", virtual_host) or ()
        # By AMQP, since the management API's counts are off, and would be seconds old.
        try:
            with amqp.Connection(
                address, parts.username, parts.password, virtual_host=virtual_host
            ) as connection:
                channel = connection.channel()
                for queue in (queue for queue in queues if not queue["exclusive"]):
                    _, waiting, readers = channel.queue_declare(queue["name"], passive=True)
                    if waiting and (readers or "x-dead-letter-exchange" in queue["arguments"]):
                        return True
        except (OSError, amqp.AMQPError):  # as when a queue has just gone: ask again later
            return True
        return False

    def delete_queues(self, virtual_host: str) -> None:
        """Delete the task queues, which the next worker may declare with other arguments."""
        for queue in self._ask("GET", "queues", virtual_host) or ():
            if not (queue["auto_delete"] or queue["exclusive"]):  # replies are results, and stay
                self._ask("DELETE", "queues", virtual_host, queue["name"])

    def delete_exchanges(self, virtual_host: str) -> None:
        """Delete the durable exchanges, which the next worker may declare with another type."""
        for exchange in self._ask("GET", "exchanges", virtual_host) or ():
            is_built_in = not exchange["name"] or exchange["name"].startswith("amq.")
            if exchange["durable"] and not is_built_in:
                self._ask("DELETE", "exchanges", virtual_host, exchange["name"])

    def _ask(self, method: str, *path: str) -> Any:
        parts = urlsplit(self.url)
        [port] = parse_qs(parts.query)["admin"]
        login = base64.b64encode(f"{parts.username}:{parts.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        target = "/api/" + "/".join(quote(part, safe="") for part in path)
        # Not urllib, which would send the password to a proxy that the environment names.
        server = http.client.HTTPConnection(parts.hostname or "", int(port), timeout=30)
        try:
            server.request(method, target, headers=headers)
            response = server.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException):
            raise LabError(NOT_ANSWERING) from None
        finally:
            server.close()
        if response.status == http.HTTPStatus.NOT_FOUND:
            return None
        if response.status >= http.HTTPStatus.BAD_REQUEST:
            raise LabError(f"The lab's RabbitMQ refused {method} {target}: {response.reason}.")
        return loads(body or "null")
