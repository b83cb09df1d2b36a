"""Clients for the lab's Redis, which carries the trace and the control messages."""

import inspect
from json import dumps
from typing import Any

from redis.backoff import NoBackoff
from redis.client import Redis
from redis.connection import parse_url
from redis.retry import Retry

from retrylab.servers.addresses import add_lab_server

URL_VARIABLE = "RETRYLAB_REDIS_URL"
REDIS_IS_FULL = (
    "The lab's Redis is full (256 MB), and refuses writes:"
    " delete what your tasks stored, or restart the kernel."
)

# A full Redis refuses a script's first write if that needs memory, and lets the rest through.
_WRITE_ANYWAY = """
redis.call('DEL', 'retrylab:nothing')
for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end
"""


class _OwnClient(Redis):
    """A client with its own copy of each method, so that a test's patch of Redis misses it."""

    # Sentry and OpenTelemetry wrap the public one, and would report our commands as a task's.
    execute_command = getattr(Redis, "_execute_command", Redis.execute_command)


for _name, _ in inspect.getmembers(Redis, inspect.isfunction):
    if not (_name.startswith("_") or _name in vars(_OwnClient)):
        setattr(_OwnClient, _name, inspect.getattr_static(Redis, _name))


def connect(
    url: str, kind: type[Redis] = _OwnClient, timeout: float | None = 10, as_text: bool = True
) -> Any:  # redis-py types its replies as awaitable
    """Return a client for the lab's Redis, which reports a lost server at once."""
    add_lab_server(url, 6379)
    return kind(
        **parse_url(url),  # type: ignore[no-untyped-call]
        decode_responses=as_text,
        socket_connect_timeout=3,
        socket_timeout=timeout,
        retry=Retry(NoBackoff(), 1),
    )


def write_anyway(client: Any, *commands: list[str]) -> None:
    """Run commands even if Redis is full. The lab's own records have to get through to say so."""
    client.eval(_WRITE_ANYWAY, 0, dumps(commands))


def is_full(client: Any) -> bool:
    memory = client.info("memory")
    # A refused write frees the buffer that held it, so Redis settles just under its limit.
    return bool(memory["maxmemory"] and memory["used_memory"] > 0.95 * memory["maxmemory"])


def has_listener(client: Any, channel: str) -> bool:
    """Say whether a process is subscribed to a channel, which is how it shows that it is alive."""
    [(_, listeners)] = client.pubsub_numsub(channel)
    return bool(listeners)
