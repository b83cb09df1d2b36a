"""Compose's `outages` service, which runs each namespace's own Redis, and the client for it.

A Redis that a notebook started itself would be out of reach of the worker's container.
"""

import os
from collections import deque
from json import dumps, loads
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import redis

from retrylab.errors import LabError
from retrylab.servers import on_demand
from retrylab.servers.client import URL_VARIABLE, connect, has_listener
from retrylab.servers.keyspace import Keyspace
from retrylab.servers.process import START_SECONDS
from retrylab.servers.redis.own import OwnRedis

SERVICE = "outages"
CHANNEL = f"retrylab:{SERVICE}"
PORTS = range(6380, 6396)  # docker/compose.yaml publishes these


class RedisInService:
    """An `OwnRedis` in the service. `url` has its address for the host, then for a container."""

    def __init__(self, keys: Keyspace, published: dict[str, str]) -> None:
        self._keys, self._port = keys, 0
        self._port = self._ask("open")
        hosts = f"127.0.0.1:{published.get(str(self._port))}", f"{SERVICE}:{self._port}"
        self.url = " ".join(f"redis://:{urlsplit(keys.url).password}@{host}" for host in hosts)

    def copy_from_the_lab(self, numbers: list[str]) -> None:
        self._ask("copy_from_the_lab", numbers)

    def stop(self) -> None:
        self._ask("stop")

    def resume(self, loses_data: bool) -> None:
        self._ask("resume", loses_data)

    def close(self) -> None:
        """Do nothing: the service sees for itself that the namespace has gone."""

    def _ask(self, method: str, *arguments: Any) -> Any:
        keys = self._keys
        reply = keys.request(
            lambda key: keys.redis.publish(
                CHANNEL, dumps([key, keys.key(), self._port, method, arguments])
            ),
            START_SECONDS,
            give_up=lambda: not has_listener(keys.redis, CHANNEL),
        )
        if reply is None:
            raise on_demand.not_running("service for outages", SERVICE)
        error, value = loads(reply)
        if error:
            raise LabError(error)
        return value


def start_own_redis(keys: Keyspace) -> OwnRedis | RedisInService:
    """Start a Redis for one namespace: in the service, if the lab is in containers."""
    address = on_demand.start_container(keys, SERVICE) or ""
    if address or has_listener(keys.redis, CHANNEL):
        return RedisInService(keys, dict(parse_qsl(urlsplit(address).query)))
    return OwnRedis(keys.url)


class _Service:
    def __init__(self, url: str) -> None:
        self._url, self._lab = url, connect(url)
        self._free = deque(PORTS)
        self._servers: dict[int, tuple[str, OwnRedis]] = {}  # by port, with their namespaces

    def serve(self) -> None:
        with self._lab.pubsub(ignore_subscribe_messages=True) as requests:
            requests.subscribe(CHANNEL)
            while True:
                request = requests.get_message(timeout=0.5)
                self._sweep()
                if request:
                    key, *call = loads(request["data"])
                    try:
                        self._lab.rpush(key, dumps(["", self._call(*call)]))
                    except (LabError, redis.RedisError) as error:
                        self._lab.rpush(key, dumps([str(error), None]))

    def _call(self, namespace: str, port: int, method: str, arguments: list[Any]) -> Any:
        if method != "open":
            if port not in self._servers:
                raise LabError("The service for outages has restarted: restart the kernel.")
            return getattr(self._servers[port][1], method)(*arguments)
        if not self._free:
            raise LabError("The lab has no port left for an outage: shut down some notebooks.")
        self._servers[self._free[0]] = namespace, OwnRedis(self._url, self._free[0])
        return self._free.popleft()

    def _sweep(self) -> None:
        for port, (namespace, server) in list(self._servers.items()):
            if not has_listener(self._lab, namespace):
                server.close()
                del self._servers[port]
                self._free.append(port)


def main() -> None:
    _Service(os.environ[URL_VARIABLE]).serve()
