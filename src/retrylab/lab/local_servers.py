"""Redis and the runner as private processes, which end with the process that started them."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable

import redis

from retrylab.errors import LabError
from retrylab.lab.lease import DATABASES, URL_VARIABLE, connect, runner_is_listening
from retrylab.lab.redis_server import find_redis
from retrylab.lab.tether import Tether
from retrylab.record.real_time import RealTime

START_SECONDS = 60

# docker/compose.yaml gives the containerised Redis the same settings.
REDIS_SETTINGS = f"""
bind 127.0.0.1
databases {DATABASES}
save ""
maxmemory 256mb
rename-command FLUSHALL ""
"""


class Process:
    def __init__(self, command: list[str], stdin: str = "", **environment: str) -> None:
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed by stop)
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            text=True,
            cwd="/",  # Redis would load a dump.rdb that it found in the learner's folder
            env=os.environ | environment,
            start_new_session=True,  # out of reach of the kernel's interrupts
        )
        self._tether = Tether(self._process.pid)
        assert self._process.stdin
        with self._process.stdin as pipe:
            pipe.write(stdin)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until(self, ready: Callable[[], object], name: str) -> None:
        deadline = RealTime.monotonic() + START_SECONDS
        while self.running and RealTime.monotonic() < deadline:
            try:
                if ready():
                    return
            except redis.RedisError:
                pass
            RealTime.sleep(0.01)
        self._output.seek(0)
        last_line = self._output.read().strip().rpartition("\n")[2] or "it printed nothing"
        self.stop()
        raise LabError(f"{name} did not start ({last_line}): try again.")

    def stop(self) -> None:
        if not self._output.closed:
            self._tether.kill()
            self._process.wait()
            self._output.close()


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
            command = [sys.executable, "-P", "-m", "retrylab.lab.worker.runner"]
            self._runner = Process(command, **{URL_VARIABLE: self._url})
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
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._url = f"redis://:{password}@127.0.0.1:{port}"
        # On standard input, where other users cannot read the password.
        settings = f"{REDIS_SETTINGS}port {port}\nrequirepass {password}\n"
        # Newer releases will not start under a locale that is named and not installed.
        return Process([program, "-"], settings, LC_ALL="C")

    def stop(self) -> None:
        for process in (self._runner, self._redis):
            if process:
                process.stop()
