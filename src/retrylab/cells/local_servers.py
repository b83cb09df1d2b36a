"""Redis and the runner as private processes, which end with the process that started them."""

import os
import secrets
import sys

from retrylab.errors import LabError
from retrylab.servers.namespace import DATABASES, URL_VARIABLE, connect, runner_is_listening
from retrylab.servers.process import Process, free_ports
from retrylab.servers.redis.private import find_redis

# docker/compose.yaml gives the containerised Redis the same settings.
REDIS_SETTINGS = f"""
bind 127.0.0.1
databases {DATABASES}
save ""
maxmemory 256mb
rename-command FLUSHALL ""
"""


class LocalServers:
    def __init__(self) -> None:
        self._url = ""
        self._redis: Process | None = None
        self._runner: Process | None = None

    def start(self) -> str:
        """Start whichever of the two is not running, and return Redis's address."""
        self._ensure_redis()
        if not (self._runner and self._runner.running):
            if self._runner:
                self._runner.stop()
            command = [sys.executable, "-P", "-m", "retrylab.cells.runner"]
            self._runner = Process(command, os.environ | {URL_VARIABLE: self._url})
        with connect(self.start_redis()) as client:
            self._runner.wait_until(lambda: runner_is_listening(client), "The lab's runner")
        return self._url

    def start_redis(self) -> str:
        """Start only Redis, if it is not running, and return its address."""
        server = self._ensure_redis()
        with connect(self._url) as client:
            server.wait_until(client.ping, "Redis")
        return self._url

    def _ensure_redis(self) -> Process:
        if sys.platform == "win32":
            raise LabError("The lab does not run on native Windows: use Docker Compose or WSL.")
        if not (self._redis and self._redis.running):
            self.stop()
            self._redis = self._launch_redis()
        return self._redis

    def _launch_redis(self) -> Process:
        program = find_redis()
        password = secrets.token_hex(16)
        [port] = free_ports(1)
        self._url = f"redis://:{password}@127.0.0.1:{port}"
        # On standard input, where other users cannot read the password.
        settings = f"{REDIS_SETTINGS}port {port}\nrequirepass {password}\n"
        # Newer releases will not start under a locale that is named and not installed.
        return Process([program, "-"], os.environ | {"LC_ALL": "C"}, settings)

    def stop(self) -> None:
        for process in (self._runner, self._redis):
            if process:
                process.stop()
