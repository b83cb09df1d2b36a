"""A namespace's PostgreSQL in Compose's `postgres` service.

The service's own server stores nothing. It runs our commands, since a notebook that is itself in a
container cannot ask Docker to.
"""

import contextlib
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from retrylab.errors import LabError
from retrylab.servers import on_demand
from retrylab.servers.postgres.cluster import Cluster, login

# As postgresql://lab:PASSWORD@HOST:PORT?5433=PORT&…, with each port that is published as another.
POSTGRES_VARIABLE = "RETRYLAB_POSTGRES_URL"
PORTS = range(5433, 5465)  # docker/compose.yaml publishes these

# COPY would put a command on a command line, so the script is the shell's input.
_RUN = "COPY (SELECT unnest(string_to_array(%s, chr(10)))) TO PROGRAM 'sh >/dev/null'"


class ContainerPostgres(Cluster):
    def __init__(self, service: str, port: int, owner: str) -> None:
        parts = urlsplit(service)
        self._service, self._folder = service, f"/tmp/{port}-{owner}"
        super().__init__(self._folder, "*", port, parts.password or "")
        published = dict(parse_qsl(parts.query)).get(str(port), port)
        self.url = f"postgresql://lab:{parts.password}@{parts.hostname}:{published}/postgres"

    @classmethod
    def on_a_free_port(cls, service: str, owner: str) -> "ContainerPostgres":
        with _connect(service) as connection:
            # One at a time, from looking for a port to taking it.
            connection.execute("SELECT pg_advisory_lock(0)")
            names = connection.execute("SELECT pg_ls_dir('/tmp')")
            taken = {name.partition("-")[0] for [name] in names}
            for port in (port for port in PORTS if str(port) not in taken):
                connection.execute(_RUN, [f"mkdir /tmp/{port}-{owner}"])
                return cls(service, port, owner)
        raise LabError("The lab has no port left for PostgreSQL: shut down some notebooks.")

    def _run(self, script: str) -> None:
        import psycopg

        output = f"/tmp/output-{self.port}"
        with _connect(self._service) as connection:
            try:
                connection.execute(_RUN, [f"{{ {script}; }} </dev/null >{output} 2>&1"])
            except psycopg.errors.ExternalRoutineException:
                [printed] = connection.execute("SELECT pg_read_file(%s)", [output]).fetchone()
                raise self._failure(printed.splitlines()) from None

    def close(self) -> None:
        with contextlib.suppress(LabError):  # the service has gone, and this server with it
            self._run(self._removal)


def _connect(service: str) -> Any:
    import psycopg  # slow to import, and every worker imports this module

    try:
        return psycopg.connect(
            **login(service), autocommit=True, cursor_factory=psycopg.ClientCursor
        )
    except (OSError, psycopg.OperationalError):
        raise on_demand.not_running("PostgreSQL", "postgres") from None
