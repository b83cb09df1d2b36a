"""The description of a worker to start, which its process reads from Redis."""

import functools
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from json import dumps, loads
from typing import Any

from retrylab import limits
from retrylab.errors import LabError
from retrylab.servers.client import URL_VARIABLE, connect
from retrylab.servers.namespace import Namespace, Settings
from retrylab.worker.options import spawns_children

REQUEST_VARIABLE = "RETRYLAB_REQUEST"  # the key at which a worker finds its own
FIRST_NAME = "lab"


@dataclass(frozen=True)
class StartRequest:
    """Start a worker for this namespace, in place of any that it has, unless it `joins` them."""

    namespace: str
    settings: Settings
    loader: str  # "module:function", which takes the namespace and this, and returns the app
    sources: dict[str, str]  # for the loader, by scope
    options: list[str]
    folder: str
    environment: dict[str, str]  # to add to the parent's
    attempt_seconds: float = 0  # after which a runner stops the worker
    name: str = FIRST_NAME
    joins: bool = False
    reply: str = ""  # the key at which it says that it is ready, or why it is not

    def key(self, name: str) -> str:
        """Return the key for one fact about this worker, such as how it ended."""
        return f"{self.reply}:{name}"

    def to_json(self) -> str:
        return dumps(asdict(self))

    @staticmethod
    def from_fields(settings: dict[str, Any], **fields: Any) -> "StartRequest":
        return StartRequest(settings=Settings(**settings), **fields)


def start_worker(
    namespace: Namespace,
    request: StartRequest,
    start: Callable[[StartRequest], object],
    problem: Callable[[], str | None],
) -> str:
    """Call `start` and wait until the worker is ready. Return its own error, if it had one."""
    seconds = limits.WORKER_START_SECONDS * (3 if spawns_children() else 1)  # each process imports
    error = namespace.request(
        lambda key: start(replace(request, reply=key)), seconds, give_up=problem
    )
    if error is None:
        raise LabError(
            problem()
            or f"The worker did not start within {seconds} s: look for code that waits or loops"
            " outside a task."
        )
    if error and (wanted := namespace.redis.getdel(namespace.key("wanted server"))):
        namespace.servers[wanted].start()
        return start_worker(namespace, request, start, problem)
    return error


@functools.cache
def this_workers_request() -> tuple[Namespace, StartRequest]:
    url = os.environ[URL_VARIABLE]
    with connect(url) as client:
        request = StartRequest.from_fields(**loads(client.get(os.environ[REQUEST_VARIABLE])))
    return Namespace(url, request.namespace, request.settings, request.name), request
