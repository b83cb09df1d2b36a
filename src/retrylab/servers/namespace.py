"""A namespace: one notebook's (or one experiment's) private share of the lab's servers.

Database 0 holds the lab's own keys. The others are lent out by name, one at a time, so that a
learner's keys look as they do in production. On RabbitMQ, a namespace has virtual hosts of its own.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import redis
from kombu.utils.url import maybe_sanitize_url
from redis.backoff import NoBackoff
from redis.retry import Retry

from retrylab.errors import LabError
from retrylab.record.describe import SECRETS
from retrylab.servers.rabbitmq.admin import RABBITMQ_VARIABLE, RabbitMQ

URL_VARIABLE = "RETRYLAB_REDIS_URL"
RUNNER = "retrylab:runner"  # the channel that it listens on, and the key that describes it
NAMESPACES = "retrylab:namespaces"
DATABASES = 4096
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


# A full Redis refuses a script's first write if that needs memory, and lets the rest through.
_WRITE_ANYWAY = """
redis.call('DEL', 'retrylab:nothing')
for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end
"""


# kombu renews its bindings for as long as a worker lives.
_AGE_KEYS = """
for _, database in ipairs(redis.call('HVALS', KEYS[1])) do
  redis.call('SELECT', database)
  for _, key in ipairs(redis.call('KEYS', '*')) do
    local left = redis.call('PTTL', key)
    if left >= 0 and not string.find(key, '_kombu.binding', 1, true) then
      redis.call('PEXPIRE', key, string.format('%d', left - ARGV[1]))
    end
  end
end
"""


def write_anyway(client: Any, *commands: list[str]) -> None:
    """For the lab's own records, which have to get through to say that Redis is full."""
    client.eval(_WRITE_ANYWAY, 0, json.dumps(commands))


def is_full(client: Any) -> bool:
    memory = client.info("memory")
    # A refused write frees the buffer that held it, so Redis settles just under its limit.
    return bool(memory["maxmemory"] and memory["used_memory"] > 0.95 * memory["maxmemory"])


def connect(
    url: str,
    kind: type[redis.Redis] = redis.Redis,
    timeout: float | None = 10,
    as_text: bool = True,
) -> Any:
    """A client that reports a lost Redis at once. `Any`: redis-py types replies as awaitable."""
    return kind.from_url(
        url,
        decode_responses=as_text,
        socket_connect_timeout=3,
        socket_timeout=timeout,
        retry=Retry(NoBackoff(), 1),
    )


def has_listener(client: Any, channel: str) -> bool:
    """Presence is a subscription: it ends with its process, and survives a laptop's sleep."""
    [(_, listeners)] = client.pubsub_numsub(channel)
    return bool(listeners)


def runner_is_listening(client: Any) -> bool:
    return has_listener(client, RUNNER)


class Secret(str):
    """An address whose password does not show when a cell displays it."""

    def __repr__(self) -> str:
        return repr(maybe_sanitize_url(str(self)))


@dataclass(eq=False)
class Namespace:
    url: str = field(repr=False)
    id: str
    for_project: bool = False  # held by `real_worker`, and not by a notebook or an experiment
    skips_delays: bool = False
    on_rabbitmq: bool = False  # a project's broker, whatever its settings name
    worker: str = ""  # in a worker's own process, its name

    def __post_init__(self) -> None:
        self.redis = connect(self.url)
        if password := urlsplit(self.url).password:
            SECRETS.add(password)
        self.closed = False
        self.queues: set[str] = set()  # those that this process has ordered the worker to read
        self._databases: dict[str, str] = {}
        self._clients: dict[str, Any] = {}
        self._virtual_hosts: dict[str, str] = {}

    def key(self, *names: str) -> str:
        return ":".join(["retrylab", self.id, *names])

    def database_url(self, name: str) -> str:
        if name not in self._databases:
            number = self.redis.eval(_LEND, 1, self.key("databases"), name, DATABASES)
            if number is None:
                raise LabError("The lab has no Redis database left: shut down some notebooks.")
            self._databases[name] = Secret(f"{self.url}/{number}")
        return self._databases[name]

    def database(self, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = connect(self.database_url(name))
        return self._clients[name]

    def rabbitmq(self) -> RabbitMQ | None:
        """None until something has needed it. A container has its own way to the server."""
        if not (url := self.redis.get(self.key("rabbitmq"))):
            return None
        server = RabbitMQ(os.environ.get(RABBITMQ_VARIABLE) or url)
        SECRETS.add(server.password)
        return server

    def use(self, server: RabbitMQ) -> None:
        write_anyway(self.redis, ["SET", self.key("rabbitmq"), server.url])
        self._virtual_hosts.clear()  # it may be a new server

    def virtual_host_url(self, name: str) -> str | None:
        if name not in self._virtual_hosts and (server := self.rabbitmq()):
            virtual_host = f"{self.id}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
            write_anyway(self.redis, ["SADD", self.key("virtual hosts"), virtual_host])
            server.add(virtual_host)
            self._virtual_hosts[name] = Secret(server.address_of(virtual_host))
        return self._virtual_hosts.get(name)

    def _for_each_virtual_host(self, act: Callable[[RabbitMQ, str], None]) -> None:
        if server := self.rabbitmq():
            with contextlib.suppress(LabError):  # it has gone, and they with it
                for virtual_host in self.redis.smembers(self.key("virtual hosts")):
                    act(server, virtual_host)

    def refuse_if_outlived(self) -> None:
        """A task in a thread may not stop when it is told to. It must reach no server then."""
        if self.closed and self.for_project:
            raise LabError("This task has outlived its `real_worker`.")

    def skipped(self) -> float:
        """All the seconds that have been skipped on this namespace."""
        return float(self.redis.get(self.key("skipped")) or 0)

    def age(self, seconds: float) -> None:
        """Bring each key's expiry nearer, as if so much time had passed."""
        self.redis.eval(_AGE_KEYS, 1, self.key("databases"), round(seconds * 1000))
        write_anyway(self.redis, ["INCRBYFLOAT", self.key("skipped"), str(seconds)])

    def order(self, what: str, **details: Any) -> None:
        """Tell this namespace's workers to do something. `lab/worker/orders.py` has the choices."""
        self.redis.publish(self.key("orders"), json.dumps([what, details]))

    def close(self) -> None:
        self.closed = True
        for client in (self.redis, *self._clients.values()):
            client.close()

    def lent(self) -> list[str]:
        return list(self.redis.hvals(self.key("databases")))

    def has_messages_in(self, broker: str) -> bool:
        """Whether this database or virtual host may yet give a worker one."""
        if broker not in self.lent():
            server = self.rabbitmq()
            return not server or server.may_deliver_from(broker)
        with connect(f"{self.url}/{broker}", as_text=False) as client:
            return any(_is_queue(client, key) for key in client.scan_iter(_type="list", count=1000))

    def discard_messages(self) -> None:
        """Empty the queues, so that no old message reaches new code. Results stay."""
        self._for_each_virtual_host(RabbitMQ.delete_queues)
        self._for_each_virtual_host(RabbitMQ.delete_exchanges)
        for number in self.lent():
            with connect(f"{self.url}/{number}", as_text=False) as client:
                # Found by what they hold, since settings can change their names.
                doomed = [
                    key
                    for key in client.scan_iter(_type="list", count=1000)
                    if _is_queue(client, key)
                ]
                doomed += client.keys("*unacked") + client.keys("*unacked_index")
                if doomed:
                    client.delete(*doomed)

    def forget_keys(self) -> None:
        """Delete all that callers and tasks have stored. The worker's own bindings stay."""
        for number in self.lent():
            with connect(f"{self.url}/{number}", as_text=False) as client:
                if keys := [key for key in client.keys("*") if b"_kombu.binding" not in key]:
                    client.delete(*keys)

    def free(self) -> None:
        self._for_each_virtual_host(RabbitMQ.remove)
        for number in self.lent():
            with connect(f"{self.url}/{number}") as client:
                client.flushdb()
            write_anyway(self.redis, ["RPUSH", "retrylab:returned", number])
        if keys := self.redis.keys(self.key("*")):
            self.redis.delete(*keys)
        self.redis.srem(NAMESPACES, self.id)


def _is_queue(client: Any, key: bytes) -> bool:
    head = client.lindex(key, 0) or b""
    return b'"delivery_tag"' in head and b'"reply_to"' in head
