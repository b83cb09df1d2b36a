"""A PostgreSQL server, made and controlled by commands in a shell that runs beside it."""

import socket
from abc import ABC, abstractmethod
from shlex import quote
from typing import Any
from urllib.parse import urlsplit

from retrylab.errors import LabError

SETTINGS = """\
unix_socket_directories = ''
max_connections = 200
shared_buffers = 16MB
dynamic_shared_memory_type = mmap
# The server may crash, but its data need not outlive the machine.
fsync = off
"""
_INITDB = "--username=lab --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync --wal-segsize=1"


class Cluster(ABC):
    url: str  # which stays the same through every stop and start

    def __init__(self, folder: str, interface: str, port: int, password: str) -> None:
        self.port = port
        self._data = quote(f"{folder}/data")
        self._log = quote(f"{folder}/log")
        self._settings = quote(f"{SETTINGS}listen_addresses = '{interface}'\nport = {port}")
        self._password = quote(password)
        self._pg_ctl = f"pg_ctl --pgdata={self._data} --silent"
        self._removal = f"{self._stopping('immediate')}; rm -rf {quote(folder)}"

    @abstractmethod
    def _run(self, script: str) -> None:
        """Run a script as the server's user. If it fails, raise `_failure`."""

    @abstractmethod
    def close(self) -> None:
        """Stop the server for good, and delete its data."""

    def start(self, empty: bool = False) -> None:
        """Start the server unless it is running, with its data or, if `empty`, without."""
        if empty:
            self.kill()
            self._run(f"rm -rf {self._data}")
        # The shell's own `echo` keeps the password off command lines.
        secret = f"{self._data}.password"
        self._run(
            f"[ -d {self._data} ] || {{ echo {self._password} >{secret}"
            f" && initdb {_INITDB} --pwfile={secret} {self._data}"
            f" && echo host all lab all scram-sha-256 >{self._data}/pg_hba.conf"
            f" && echo {self._settings} >>{self._data}/postgresql.conf; }}"
        )
        self._run(
            f"{self._pg_ctl} status || {self._pg_ctl} start --log={self._log}"
            f" || {{ grep FATAL {self._log}; false; }}"
        )

    def stop(self) -> None:
        """Shut down as a service manager would: end every session, and write a checkpoint."""
        self._run(self._stopping("fast"))

    def kill(self) -> None:
        """End every process at once, as in a crash. The next start recovers from the log."""
        # Not SIGKILL, which would leak the server's shared memory.
        self._run(self._stopping("immediate"))

    def _stopping(self, mode: str) -> str:
        return f"! {self._pg_ctl} status || {self._pg_ctl} stop --mode={mode}"

    def _failure(self, printed: list[str]) -> LabError:
        causes = [line for line in printed if "FATAL" in line or "error" in line] or printed
        cause = causes[-1].strip() if causes else "it printed nothing"
        return LabError(f"The lab's PostgreSQL failed ({cause}): try again.")


def login(url: str) -> dict[str, Any]:
    """Return libpq's parameters for a URL, leaving none to a variable such as PGHOSTADDR."""
    parts = urlsplit(url)
    return {
        "host": parts.hostname,
        "hostaddr": socket.gethostbyname(parts.hostname or ""),
        "port": parts.port,
        "user": parts.username,
        "password": parts.password,
        "dbname": "postgres",
        "options": "-c search_path=public",
        "target_session_attrs": "any",
        **dict.fromkeys(["sslmode", "gssencmode", "channel_binding"], "disable"),
    }
