"""Ask for a server that starts only when it is first needed, and that this process cannot start."""

import math
from json import dumps
from urllib.parse import urlsplit

from retrylab.errors import LabError
from retrylab.servers.client import has_listener
from retrylab.servers.keyspace import Keyspace

# `retrylab start --docker` listens here, for a service and the key at which to give its address.
WANTED = "retrylab:service wanted"


def leave_to_the_caller(keys: Keyspace, name: str, error: str) -> None:
    """In a worker, raise. If it was starting, the caller starts the server, and then the worker."""
    if keys.worker:
        keys.write("SET", keys.key("wanted server"), name)
        raise LabError(error)


def start_container(keys: Keyspace, service: str) -> str | None:
    """Have `retrylab start --docker`, if it runs this lab, start a service. Return its address."""
    client = keys.redis
    reply = has_listener(client, WANTED) and keys.request(
        lambda key: client.publish(WANTED, dumps([service, key])),
        math.inf,
        give_up=lambda: not has_listener(client, WANTED),
    )
    if reply and not urlsplit(reply).password:
        raise LabError(reply)
    return reply or None


def not_running(title: str, service: str) -> LabError:
    return LabError(
        f"The lab's {title} is not running: start it with"
        f" `docker compose -f docker/compose.yaml up --wait {service}`."
    )
