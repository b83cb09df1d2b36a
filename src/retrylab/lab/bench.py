"""A bench: a lease that this process holds, with at most one worker on it."""

import json
import os
import time
import uuid
from collections.abc import Mapping, Sequence

from retrylab import limits
from retrylab.errors import CellError, LabError
from retrylab.lab.connection import current_lab, explaining_lost_redis, lost
from retrylab.lab.lease import LEASES, RUNNER, Lease, has_listener, runner_is_listening
from retrylab.probes.addresses import drop_broker_connections
from retrylab.worker.order import Order


class Bench:
    def __init__(self) -> None:
        self.lease = Lease(current_lab().url, uuid.uuid4().hex)
        self._order: Order | None = None
        self._runner_id = ""
        with explaining_lost_redis():
            # The runner frees the lease as soon as nobody is subscribed to it.
            self._presence = self.lease.redis.pubsub()
            self._presence.subscribe(self.lease.key())
            self._presence.get_message(timeout=10)
            self.lease.redis.sadd(LEASES, self.lease.id)

    def start_worker(self, sources: Mapping[str, str], options: Sequence[str]) -> list[str]:
        """Replace the worker with one that runs `sources`, by scope. Return its queues."""
        order = self._order = Order(
            lease=self.lease.id,
            token=uuid.uuid4().hex,
            sources=dict(sources),
            options=list(options),
            folder=os.getcwd(),
            attempt_seconds=limits.ATTEMPT_SECONDS,
        )
        client = self.lease.redis
        deadline = time.monotonic() + limits.WORKER_START_SECONDS
        with explaining_lost_redis():
            self._runner_id = client.hget(RUNNER, "id")
            client.publish(RUNNER, order.to_json())
            while not (reply := client.blpop(self.lease.key("reply", order.token), 0.25)):
                if problem := self.problem():
                    raise LabError(problem)
                if time.monotonic() > deadline:
                    raise LabError(
                        f"The worker did not start within {limits.WORKER_START_SECONDS} s: look"
                        " for code in the cell that waits or loops outside a task."
                    )
        started = json.loads(reply[1])
        if "error" in started:
            raise CellError(started["error"])
        return list(started["queues"])

    def lease_problem(self) -> str | None:
        try:
            with explaining_lost_redis():
                if not has_listener(self.lease.redis, self.lease.key()):
                    return lost("This notebook lost its connection to the lab")
        except LabError as error:
            return str(error)
        return None

    def problem(self) -> str | None:
        """Why no worker is running on this bench, with the remedy."""
        if problem := self.lease_problem():
            return problem
        if self._order is None:
            return "No worker is running: run a %%worker cell."
        client = self.lease.redis
        with explaining_lost_redis():
            if not runner_is_listening(client) or client.hget(RUNNER, "id") != self._runner_id:
                return lost("The worker is gone, with the process that ran it")
            ended: str | None = client.get(self.lease.key("ended", self._order.token))
        return ended

    def close(self) -> None:
        drop_broker_connections(self.lease)
        self._presence.close()
        self.lease.close()
