"""A station: a lease that this process holds, with at most one worker on it."""

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace

from retrylab import limits
from retrylab.errors import CellError, LabError
from retrylab.lab.addresses import drop_broker_connections
from retrylab.lab.connection import REDIS_IS_FULL, current_lab, explaining_lost_redis, lost
from retrylab.lab.lease import (
    LEASES,
    RUNNER,
    URL_VARIABLE,
    Lease,
    has_listener,
    is_full,
    runner_is_listening,
)
from retrylab.lab.worker.options import SKIP_DELAYS
from retrylab.lab.worker.start_request import StartRequest
from retrylab.record.real_time import RealTime

_AT_IMPORT = dict(os.environ)


def workers_environment() -> dict[str, str]:
    """What a container, or a runner that started earlier, would lack of this process's."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("CELERY_", "DJANGO_SETTINGS")) or _AT_IMPORT.get(name) != value
        # Only a notebook needs the first. A container has its own way to the lab's Redis.
        if name not in ("DJANGO_ALLOW_ASYNC_UNSAFE", URL_VARIABLE)
    }


class Station:
    def __init__(self, url: str | None = None) -> None:
        self.lease = Lease(url or current_lab().url, uuid.uuid4().hex)
        self._request: StartRequest | None = None
        self._runner_id = ""
        with explaining_lost_redis():
            # The runner frees the lease as soon as nobody is subscribed to it.
            self._presence = self.lease.redis.pubsub()
            self._presence.subscribe(self.lease.key())
            self._presence.get_message(timeout=10)
            self.lease.redis.sadd(LEASES, self.lease.id)

    def start_worker(
        self, sources: Mapping[str, str], options: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        """Replace the worker with one that runs `sources`, by scope."""
        self.lease.skips_delays = SKIP_DELAYS in options
        request = StartRequest(
            lease=self.lease.id,
            token=uuid.uuid4().hex,
            sources=dict(sources),
            options=[option for option in options if option != SKIP_DELAYS],
            folder=os.getcwd(),
            environment=dict(environment),
            attempt_seconds=limits.ATTEMPT_SECONDS,
            skips_delays=self.lease.skips_delays,
        )
        self._ask_runner(request)

    def restart_worker(self) -> None:
        """End whatever is running or waiting, and start the same worker again."""
        assert self._request
        self._ask_runner(replace(self._request, token=uuid.uuid4().hex))

    def _ask_runner(self, request: StartRequest) -> None:
        self._request = request
        with explaining_lost_redis():
            self._runner_id = self.lease.redis.hget(RUNNER, "id")
            self.lease.redis.publish(RUNNER, request.to_json())
        if error := self.await_start(request):
            raise CellError(error)

    def await_start(self, request: StartRequest) -> str:
        """Return the error that stopped the worker from starting, if any."""
        client = self.lease.redis
        deadline = RealTime.monotonic() + limits.WORKER_START_SECONDS
        with explaining_lost_redis():
            while not (reply := client.blpop(self.lease.key("reply", request.token), 0.25)):
                if problem := self.problem():
                    raise LabError(problem)
                if RealTime.monotonic() > deadline:
                    raise LabError(
                        f"The worker did not start within {limits.WORKER_START_SECONDS} s: look"
                        " for code that waits or loops outside a task."
                    )
        return str(reply[1])

    def lease_problem(self) -> str | None:
        try:
            with explaining_lost_redis():
                if not has_listener(self.lease.redis, self.lease.key()):
                    return lost("This notebook lost its connection to the lab")
        except LabError as error:
            return str(error)
        return None

    def problem(self) -> str | None:
        """Why no worker is running at this station, with the remedy."""
        if problem := self.lease_problem():
            return problem
        if self._request is None:
            return "No worker is running: run a %%worker cell."
        client = self.lease.redis
        with explaining_lost_redis():
            if not runner_is_listening(client) or client.hget(RUNNER, "id") != self._runner_id:
                return lost("The worker is gone, with the process that ran it")
            if is_full(client):  # before the worker's end, of which it would be the cause
                return REDIS_IS_FULL
            ended: str | None = client.get(self.lease.key("ended", self._request.token))
        return ended

    def close(self) -> None:
        drop_broker_connections(self.lease)
        self._presence.close()
        self.lease.close()
