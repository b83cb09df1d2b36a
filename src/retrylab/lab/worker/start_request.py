"""What a worker is asked to be. It is the one message that a notebook sends to the runner."""

import functools
import json
import os
from dataclasses import asdict, dataclass

from retrylab.lab.lease import URL_VARIABLE, Lease

LEASE_VARIABLE = "RETRYLAB_LEASE"


@dataclass(frozen=True)
class StartRequest:
    """Start a worker for this lease, in place of any that it has."""

    lease: str
    token: str  # names the keys through which the worker answers
    sources: dict[str, str]  # by scope
    options: list[str]
    folder: str
    environment: dict[str, str]  # to add to the runner's
    attempt_seconds: float
    skips_delays: bool = False
    project: str | None = None  # in place of `sources`: what `project/handover.py` packed

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "StartRequest":
        return StartRequest(**json.loads(text))


@functools.cache
def this_workers_request() -> tuple[Lease, StartRequest]:
    lease = Lease(os.environ[URL_VARIABLE], os.environ[LEASE_VARIABLE])
    request = StartRequest.from_json(lease.redis.get(lease.key("request")))
    lease.for_project, lease.skips_delays = request.project is not None, request.skips_delays
    return lease, request
