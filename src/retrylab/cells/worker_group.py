"""The workers that share one namespace, which a runner starts, signals and stops."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from retrylab import limits
from retrylab.cells.local_servers import RUNNER, current_runner, runner_is_listening
from retrylab.errors import CellError, LabError
from retrylab.servers.apps import close_broker_connections, forget_declared_queues
from retrylab.servers.client import URL_VARIABLE, has_listener
from retrylab.servers.failures import explaining_lost_redis, with_remedy
from retrylab.servers.namespace import Namespace, Settings
from retrylab.servers.postgres.container import POSTGRES_VARIABLE
from retrylab.servers.rabbitmq.admin import RABBITMQ_VARIABLE
from retrylab.servers.server import Server
from retrylab.worker import wall_clock
from retrylab.worker.options import KEEP, SKIP_DELAYS, name_in, split_options
from retrylab.worker.start_request import FIRST_NAME, StartRequest, start_worker

NO_WORKER = "No worker is running: run a %%worker cell."

_AT_IMPORT = dict(os.environ)
_ADDRESSES = (URL_VARIABLE, RABBITMQ_VARIABLE, POSTGRES_VARIABLE)


def workers_environment() -> dict[str, str]:
    """Return the variables that a container, or a runner that started earlier, would lack."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("CELERY_", "DJANGO_SETTINGS")) or _AT_IMPORT.get(name) != value
        # Only a notebook needs the first. A container has its own way to the lab's servers.
        if name not in ("DJANGO_ALLOW_ASYNC_UNSAFE", *_ADDRESSES)
    }


def settings_for(options: Sequence[str]) -> Settings:
    return Settings(skips_delays=SKIP_DELAYS in options, keep=split_options(options).keep)


class WorkerGroup:
    def __init__(self) -> None:
        url = current_runner().url
        with explaining_lost_redis():
            self.namespace = Namespace.create(url)
        self._first: StartRequest | None = None
        self._latest: StartRequest | None = None
        self._requests: dict[str, StartRequest] = {}  # by name, since the first started
        self._runner_id = ""

    def start(
        self, sources: Mapping[str, str], options: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        """Replace every worker with one that runs `sources`, by scope."""
        self.namespace.settings = settings_for(options)
        wall_clock.begin(self.namespace)
        if not self.namespace.settings.skips_delays:
            wall_clock.reset(self.namespace)
            with explaining_lost_redis():
                self.namespace.redis.delete(self.namespace.key("skipped"))
        self._first = StartRequest(
            namespace=self.namespace.id,
            settings=self.namespace.settings,
            loader="retrylab.cells.loader:load_cells",
            sources=dict(sources),
            options=split_options(options).celerys,
            folder=os.getcwd(),
            environment=dict(environment),
            attempt_seconds=limits.ATTEMPT_SECONDS,
            name=name_in(options) or FIRST_NAME,
        )
        self.restart()

    def restart(self) -> None:
        if not self._first:
            raise LabError(NO_WORKER)
        self.require_broker()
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
        """Start one more worker. An argument that is None is taken from the latest."""
        if not (latest := self._latest):
            raise LabError(NO_WORKER)
        self.require_broker()
        if None in self._endings() and (lost := self._lost_servers()):
            raise LabError(
                f"The lab's {lost[0].title} is not answering, and the running workers would not"
                " find a new one: call `workers.reset()`."
            )
        wanted = settings_for(options or ())
        if wanted.skips_delays and not latest.settings.skips_delays:
            raise LabError(f"Workers share one clock: give {SKIP_DELAYS} to the first of them.")
        if not {*wanted.keep} <= {*latest.settings.keep}:
            raise LabError(f"Workers reach the same servers: give {KEEP} to the first of them.")
        if sum(end is None for end in self._endings()) >= limits.WORKERS:
            raise LabError(f"The lab runs at most {limits.WORKERS} workers at once: stop one.")
        celerys = latest.options if options is None else split_options(options).celerys
        request = replace(
            latest,
            name=name,
            joins=True,
            sources=dict(latest.sources if sources is None else sources),
            options=[*celerys, f"--hostname=celery@{name}"],  # whatever the latest's options said
            environment=dict(workers_environment() if environment is None else environment),
        )
        self._start(request)

    @property
    def names(self) -> list[str]:
        return list(self._requests)

    def signal(self, name: str, signal: str) -> None:
        message = {"reply": self._requests[name].reply, "signal": signal}
        with explaining_lost_redis():
            self.namespace.redis.publish(RUNNER, json.dumps(message))

    def kill_and_replace(self) -> None:
        name = next(name for name in self.names if self._ending(name) is None)
        self.signal(name, "SIGKILL")
        with explaining_lost_redis():  # nothing replies: this waits for the runner to see its end
            self.namespace.request(
                bool, limits.WORKER_START_SECONDS, give_up=lambda: self._ending(name) is not None
            )
        self._start(replace(self._requests[name], joins=True))

    def ask(self, name: str, command: str) -> None:
        """Send one worker a control message, and wait until it has carried it out or ended."""
        seconds = limits.WORKER_START_SECONDS

        def is_over() -> object:
            return self._ending(name) is not None or self.problem()

        with explaining_lost_redis():
            if self.namespace.ask_workers(command, seconds, to=name, give_up=is_over):
                return
        if problem := self._ending(name) or self.problem():
            raise LabError(problem)
        if not is_over():
            raise LabError(f"The worker {name} did not answer within {seconds} s.")

    def require_broker(self) -> None:
        if "broker" in self.namespace.down:
            raise LabError("No worker can connect while the broker is down: do this afterwards.")

    def _lost_servers(self) -> list[Server]:
        """Return the servers that have stopped answering, while Redis has not."""
        others = (s for s in self.namespace.servers.values() if s is not self.namespace.databases)
        return [server for server in others if server.problem()]

    def _start(self, request: StartRequest) -> None:
        def problem() -> str | None:
            return self._ending(request.name) or self.problem()

        with explaining_lost_redis():
            for server in self._lost_servers():
                server.start()
            error = start_worker(self.namespace, request, self._send, problem)
        if error:
            if request.joins:
                del self._requests[request.name]
            raise CellError(error)
        self._latest = request

    def _send(self, request: StartRequest) -> None:
        self._requests.pop(request.name, None)
        self._requests[request.name] = request
        self._runner_id = self.namespace.redis.hget(RUNNER, "id")
        self.namespace.redis.publish(RUNNER, request.to_json())

    def _ending(self, name: str) -> str | None:
        """Return None while a worker runs, and then what went wrong, if anything did."""
        with explaining_lost_redis():
            ending: str | None = self.namespace.redis.get(self._requests[name].key("ended"))
        return ending

    def _endings(self) -> list[str | None]:
        return [self._ending(name) for name in self.names]

    def connection_problem(self) -> str | None:
        """Return why the namespace is lost, if it is, with the remedy."""
        try:
            with explaining_lost_redis():
                if not has_listener(self.namespace.redis, self.namespace.key()):
                    return with_remedy("This notebook lost its connection to the lab")
        except LabError as error:
            return str(error)
        return None

    def problem(self) -> str | None:
        if problem := self.connection_problem():
            return problem
        if not self._requests:
            return NO_WORKER
        client = self.namespace.redis
        with explaining_lost_redis():
            if not runner_is_listening(client) or client.hget(RUNNER, "id") != self._runner_id:
                return with_remedy("The worker is gone, with the process that ran it")
            if problem := self.namespace.problem():  # which would be the cause of a worker's end
                return problem
        endings = self._endings()
        return None if None in endings else endings[-1] or None

    def close(self) -> None:
        wall_clock.reset(self.namespace)
        for app in close_broker_connections(self.namespace):
            app.close()
        self.namespace.close()
