"""A group: a namespace that this process holds, and the workers on it."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace

from retrylab import limits
from retrylab.errors import CellError, LabError
from retrylab.record.real_time import RealTime
from retrylab.servers.addresses import drop_broker_connections, forget_declared_queues
from retrylab.servers.connection import REDIS_IS_FULL, current_runner, explaining_lost_redis, lost
from retrylab.servers.namespace import (
    NAMESPACES,
    RUNNER,
    URL_VARIABLE,
    Namespace,
    has_listener,
    is_full,
    runner_is_listening,
)
from retrylab.servers.rabbitmq.admin import NOT_ANSWERING, RABBITMQ_VARIABLE
from retrylab.servers.rabbitmq.supply import WORKER_HAS_NONE, supply
from retrylab.worker.options import JOIN, SKIP_DELAYS, name_in
from retrylab.worker.start_request import FIRST_NAME, StartRequest

NO_WORKER = "No worker is running: run a %%worker cell."

_AT_IMPORT = dict(os.environ)


def workers_environment() -> dict[str, str]:
    """What a container, or a runner that started earlier, would lack of this process's."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("CELERY_", "DJANGO_SETTINGS")) or _AT_IMPORT.get(name) != value
        # Only a notebook needs the first. A container has its own way to the lab's servers.
        if name not in ("DJANGO_ALLOW_ASYNC_UNSAFE", URL_VARIABLE, RABBITMQ_VARIABLE)
    }


def _celerys(options: Sequence[str]) -> list[str]:
    return [option for option in options if option not in (SKIP_DELAYS, JOIN)]


class WorkerGroup:
    def __init__(self, url: str | None = None) -> None:
        self.namespace = Namespace(url or current_runner().url, uuid.uuid4().hex)
        self._first: StartRequest | None = None
        self._latest: StartRequest | None = None
        self._requests: dict[str, StartRequest] = {}  # by name, since the first started
        self._runner_id = ""
        with explaining_lost_redis():
            # The runner frees the namespace as soon as nobody is subscribed to it.
            self._presence = self.namespace.redis.pubsub()
            self._presence.subscribe(self.namespace.key())
            self._presence.get_message(timeout=10)
            self.namespace.redis.sadd(NAMESPACES, self.namespace.id)

    def start_worker(
        self, sources: Mapping[str, str], options: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        """Replace every worker with one that runs `sources`, by scope."""
        self.namespace.skips_delays = SKIP_DELAYS in options
        self._first = StartRequest(
            namespace=self.namespace.id,
            token="",
            sources=dict(sources),
            options=_celerys(options),
            folder=os.getcwd(),
            environment=dict(environment),
            attempt_seconds=limits.ATTEMPT_SECONDS,
            skips_delays=self.namespace.skips_delays,
            name=name_in(options) or FIRST_NAME,
        )
        self.restart_worker()

    def restart_worker(self) -> None:
        """End whatever is running or waiting, and start the first worker again."""
        if not self._first:
            raise LabError(NO_WORKER)
        self._requests.clear()
        self._start(self._first)
        forget_declared_queues(self.namespace)

    def join(
        self,
        name: str,
        sources: Mapping[str, str] | None,
        options: Sequence[str] | None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Start one more worker. What is None is as for the latest."""
        if not (latest := self._latest):
            raise LabError(NO_WORKER)
        if (
            None in self._endings()
            and (server := self.namespace.rabbitmq())
            and not server.answers()
        ):
            raise LabError(
                "The lab's RabbitMQ is not answering, and the running workers would not find a new"
                " one: call `workers.reset()`."
            )
        if SKIP_DELAYS in (options or ()) and not self.namespace.skips_delays:
            raise LabError(f"Workers share one clock: give {SKIP_DELAYS} to the first of them.")
        if sum(end is None for end in self._endings()) >= limits.WORKERS:
            raise LabError(f"The lab runs at most {limits.WORKERS} workers at once: stop one.")
        request = replace(
            latest,
            name=name,
            joins=True,
            sources=dict(latest.sources if sources is None else sources),
            options=latest.options if options is None else _celerys(options),
            environment=dict(workers_environment() if environment is None else environment),
        )
        # One that joins has the name that it is given, whatever the latest's options said.
        self._start(replace(request, options=[*request.options, f"--hostname=celery@{name}"]))

    @property
    def names(self) -> list[str]:
        return list(self._requests)

    def signal(self, name: str, signal: str) -> None:
        order = {"token": self._requests[name].token, "signal": signal}
        with explaining_lost_redis():
            self.namespace.redis.publish(RUNNER, json.dumps(order))

    def ask(self, name: str, what: str) -> None:
        """Give one worker an order, and wait until it has carried it out or ended."""
        reply = self.namespace.key("reply", uuid.uuid4().hex)
        with explaining_lost_redis():
            self.namespace.order(what, to=name, reply=reply)
            ended = self.namespace.key("ended", self._requests[name].token)
            self._await(reply, ended, f"The worker {name} did not answer within {{}} s.")

    def _start(self, request: StartRequest) -> None:
        with explaining_lost_redis():
            if (server := self.namespace.rabbitmq()) and not server.answers():
                supply(self.namespace)
        error = self._ask_runner(request)
        if WORKER_HAS_NONE in error:
            supply(self.namespace)
            error = self._ask_runner(request)
        if error:
            if request.joins:
                del self._requests[request.name]
            raise CellError(error)
        self._latest = request

    def _ask_runner(self, request: StartRequest) -> str:
        request = replace(request, token=uuid.uuid4().hex)
        self._requests.pop(request.name, None)
        self._requests[request.name] = request
        with explaining_lost_redis():
            self._runner_id = self.namespace.redis.hget(RUNNER, "id")
            self.namespace.redis.publish(RUNNER, request.to_json())
        return self.await_start(request)

    def await_start(self, request: StartRequest) -> str:
        """Return the error that stopped the worker from starting, if any."""
        return self._await(
            self.namespace.key("reply", request.token),
            self.namespace.key("ended", request.token),
            "The worker did not start within {} s: look for code that waits or loops outside a"
            " task.",
        )

    def _await(self, reply: str, ended: str, too_late: str) -> str:
        client = self.namespace.redis
        deadline = RealTime.monotonic() + limits.WORKER_START_SECONDS
        with explaining_lost_redis():
            while not (answer := client.blpop(reply, 0.25)):
                ending = client.get(ended)
                problem = ending or self.problem()
                if (ending is not None or problem) and client.exists(reply):
                    continue  # it said why as it ended
                if problem:
                    raise LabError(problem)
                if ending is not None:
                    return ""
                if RealTime.monotonic() > deadline:
                    raise LabError(too_late.format(limits.WORKER_START_SECONDS))
        return str(answer[1])

    def _endings(self) -> list[str | None]:
        """For each worker: None while it runs, then what went wrong, if anything did."""
        keys = [self.namespace.key("ended", request.token) for request in self._requests.values()]
        with explaining_lost_redis():
            return list(self.namespace.redis.mget(keys))

    def namespace_problem(self) -> str | None:
        try:
            with explaining_lost_redis():
                if not has_listener(self.namespace.redis, self.namespace.key()):
                    return lost("This notebook lost its connection to the lab")
        except LabError as error:
            return str(error)
        return None

    def problem(self) -> str | None:
        """Why no worker is running here, with the remedy, unless the caller has stopped them."""
        if problem := self.namespace_problem():
            return problem
        if not self._requests:
            return NO_WORKER
        client = self.namespace.redis
        with explaining_lost_redis():
            if not runner_is_listening(client) or client.hget(RUNNER, "id") != self._runner_id:
                return lost("The worker is gone, with the process that ran it")
            if is_full(client):  # before the worker's end, of which it would be the cause
                return REDIS_IS_FULL
            if (server := self.namespace.rabbitmq()) and not server.answers():
                return NOT_ANSWERING
        endings = self._endings()
        return None if None in endings else endings[-1] or None

    def close(self) -> None:
        drop_broker_connections(self.namespace)
        self._presence.close()
        self.namespace.close()
