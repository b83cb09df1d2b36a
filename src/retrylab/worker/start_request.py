"""What a worker is asked to be, in a message that a notebook sends to the runner."""

import functools
import json
import os
from dataclasses import asdict, dataclass

from retrylab.servers.namespace import URL_VARIABLE, Namespace, connect

REQUEST_VARIABLE = "RETRYLAB_REQUEST"  # the key at which a worker finds its own
FIRST_NAME = "lab"


@dataclass(frozen=True)
class StartRequest:
    """Start a worker for this namespace, in place of any that it has, unless it `joins` them."""

    namespace: str
    token: str  # names the keys through which the worker answers
    sources: dict[str, str]  # by scope
    options: list[str]
    folder: str
    environment: dict[str, str]  # to add to the runner's
    attempt_seconds: float
    skips_delays: bool = False
    on_rabbitmq: bool = False
    name: str = FIRST_NAME
    joins: bool = False
    project: str | None = None  # in place of `sources`: what `project/app_transfer.py` packed

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "StartRequest":
        return StartRequest(**json.loads(text))


@functools.cache
def this_workers_request() -> tuple[Namespace, StartRequest]:
    url = os.environ[URL_VARIABLE]
    with connect(url) as client:
        request = StartRequest.from_json(client.get(os.environ[REQUEST_VARIABLE]))
    for_project = request.project is not None
    namespace = Namespace(
        url, request.namespace, for_project, request.skips_delays, request.on_rabbitmq, request.name
    )
    return namespace, request
