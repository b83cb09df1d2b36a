"""A namespace's Redis databases.

Database 0 holds the lab's own keys. The others are lent out one for each address that the user's
code names, so that its keys look as they do in production. At its first outage, an address moves
to a Redis process of its own.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import redis

from retrylab.errors import LabError
from retrylab.servers.addresses import SecretUrl, add_lab_server, host_name
from retrylab.servers.client import REDIS_IS_FULL, connect, is_full
from retrylab.servers.keyspace import Keyspace
from retrylab.servers.redis.expiries import Expiries
from retrylab.servers.redis.own import MOVED, OwnRedis, moved
from retrylab.servers.redis.private import DATABASES
from retrylab.servers.redis.service import RedisInService, start_own_redis
from retrylab.servers.server import Broker

DEFAULT_DATABASE = "localhost:6379/0"

# Unused databases go first, so that a handle that outlives its namespace meets nobody else's keys.
_LEND = """
local lent = redis.call('HGET', KEYS[1], ARGV[1])
if lent then return tonumber(lent) end
lent = redis.call('INCR', 'retrylab:lent')
if lent >= tonumber(ARGV[2]) then lent = tonumber(redis.call('LPOP', 'retrylab:returned')) end
if lent then redis.call('HSET', KEYS[1], ARGV[1], lent) end
return lent
"""


def database_name(parameters: Mapping[str, Any]) -> str:
    """Return one name for each database, from the arguments of a redis-py connection."""
    server = f"{host_name(parameters.get('host'))}:{parameters.get('port') or 6379}"
    return f"{parameters.get('path') or server}/{parameters.get('db') or 0}"


class RedisDatabases(Broker):
    name = transport = "redis"
    title = "Redis"
    schemes = ("redis", "sentinel", "socket")
    has_visibility_timeout = True

    def __init__(self, keys: Keyspace) -> None:
        super().__init__(keys)
        self.expiries = Expiries(keys)
        self._urls: dict[str, str] = {}
        self._clients: dict[str, Any] = {}
        self.own: dict[str, OwnRedis | RedisInService] = {}  # by address, in the caller's process

    def start(self) -> None:
        """Do nothing: a namespace is made on a Redis that is running."""

    def problem(self) -> str | None:
        return REDIS_IS_FULL if is_full(self._keys.redis) else None

    def url_for(self, url: str) -> str:
        if self.owns(url):
            return url
        parts = urlsplit(url.partition(";")[0])
        if "socket" in parts.scheme:
            number = parts.query.partition("virtual_host=")[2].partition("&")[0]
            return self.url_of(database_name({"path": parts.path, "db": number}))
        address = {"host": parts.hostname, "port": parts.port, "db": parts.path.strip("/")}
        return self.url_of(database_name(address))

    def owns(self, url: str) -> bool:
        """Say whether a URL is that of one of these databases."""
        return url.startswith(f"{self._keys.url}/") and url.rpartition("/")[2] in self.numbers()

    def url_of(self, name: str) -> str:
        """Return the URL of the database with this name, borrowing one if there is none yet."""
        if name not in self._urls:
            number = self._keys.redis.eval(_LEND, 1, self._keys.key("databases"), name, DATABASES)
            if number is None:
                raise LabError("The lab has no Redis database left: shut down some notebooks.")
            self._urls[name] = SecretUrl(f"{self._keys.url}/{number}")
        return self._urls[name]

    def client(self, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = connect(self.url_of(name))
        return self._clients[name]

    def numbers(self) -> list[str]:
        """Return the number of each database that any process has borrowed."""
        return list(self._keys.redis.hvals(self._keys.key("databases")))

    def addresses(self) -> dict[str, str]:
        """Return, by number, the host and port that each database stands in for."""
        lent = self._keys.redis.hgetall(self._keys.key("databases"))
        return {number: name.rpartition("/")[0] for name, number in lent.items()}

    def address_of(self, number: str) -> "RedisAddress":
        return RedisAddress(self, self._keys, self.addresses()[number], number)

    def moved_to(self, number: object) -> str | None:
        """Return the URL of the Redis that has this database, if that is not the lab's."""
        urls = moved(self._keys)
        url = urls.get(self.addresses().get(str(number), "")) if urls else None
        if url:
            add_lab_server(url, 0)
        return url

    def reset_login(self, connection: Any) -> None:
        connection.ssl, connection.userid, connection.credential_provider = False, None, None

    def may_deliver_from(self, broker: str) -> bool:
        return any(_queues(client) for client in self._each({broker} & {*self.numbers()}))

    def discard_messages(self) -> None:
        for client in self._each(self.numbers()):
            with contextlib.suppress(redis.ConnectionError):  # in an outage
                if (
                    keys := _queues(client)
                    + client.keys("*unacked")
                    + client.keys("*unacked_index")
                ):
                    client.delete(*keys)

    def delete_keys(self) -> None:
        """Delete all that callers and tasks have stored. The worker's own bindings stay."""
        for client in self._each(self.numbers()):
            if keys := [key for key in client.keys("*") if b"_kombu.binding" not in key]:
                client.delete(*keys)

    def free(self) -> None:
        self._keys.redis.delete(self._keys.key(MOVED))
        numbers = self.numbers()
        for client in self._each(numbers):
            client.flushdb()
        if numbers:
            self._keys.write("RPUSH", "retrylab:returned", *numbers)

    def close(self) -> None:
        self.expiries.close()
        for each in (*self._clients.values(), *self.own.values()):
            each.close()

    def socket_of(self, consumer: Any) -> Any:
        return consumer.task_consumer.channel.client.connection._sock

    def stop_reading(self, consumer: Any) -> None:
        number = str(consumer.connection.virtual_host)
        for server in self._each([number]):
            for client in server.client_list():
                if (client["cmd"], client["db"]) == ("brpop", number):
                    server.client_unblock(client["id"])

    def _each(self, numbers: Iterable[str]) -> Iterator[Any]:
        for number in numbers:
            url = self.moved_to(number) or self._keys.url
            with connect(f"{url}/{number}", as_text=False) as client:
                yield client


@dataclass
class RedisAddress:
    """The Redis at one host and port of the user's, with all its databases."""

    _databases: RedisDatabases
    _keys: Keyspace
    _address: str
    number: str = field(compare=False)  # of one of them
    title = RedisDatabases.title

    @property
    def has_moved(self) -> bool:
        return self._address in self._databases.own

    def stop(self) -> None:
        if not self.has_moved:
            self._move()
        self._databases.own[self._address].stop()

    def resume(self, loses_data: bool) -> None:
        if self.has_moved:
            self._databases.own[self._address].resume(loses_data)
            self._databases.expiries.age_moved(0)

    def _move(self) -> None:
        lab = self._keys.redis
        own = start_own_redis(self._keys)
        self._databases.own[self._address] = own
        self._keys.write("HSET", self._keys.key(MOVED), self._address, own.url)
        numbers = [n for n, at in self._databases.addresses().items() if at == self._address]
        # A worker's blocked read last: kombu then fails just as it does when Redis shuts down.
        killing = lab.pipeline(transaction=False)
        for client in sorted(lab.client_list(), key=lambda client: client["cmd"] == "brpop"):
            if client["db"] in numbers:
                killing.client_kill_filter(_id=client["id"])
        killing.execute()
        own.copy_from_the_lab(numbers)


def _queues(client: Any) -> list[bytes]:
    """Find the queues by what they hold, since settings can change their names."""
    heads = {key: client.lindex(key, 0) or b"" for key in client.scan_iter(None, 1000, "list")}
    return [k for k, head in heads.items() if b'"delivery_tag"' in head and b'"reply_to"' in head]
