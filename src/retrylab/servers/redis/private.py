"""Redis as a private process, which ends with the process that started it."""

import atexit
import os
import secrets
import shutil
import sys
import threading

from retrylab.errors import LabError
from retrylab.servers import conda_forge
from retrylab.servers.client import URL_VARIABLE, connect
from retrylab.servers.process import Process, free_ports

DATABASES = 4096

# docker/compose.yaml gives the containerised Redis the same settings.
SETTINGS = f"""
bind 127.0.0.1
databases {DATABASES}
save ""
maxmemory 256mb
rename-command FLUSHALL ""
"""


class PrivateRedis:
    def __init__(self) -> None:
        self._url = ""
        self._process: Process | None = None
        self._starting = threading.Lock()

    def start(self) -> str:
        """Start the server unless it is running, and return its URL."""
        if sys.platform == "win32":
            raise LabError("The lab does not run on native Windows: use Docker Compose or WSL.")
        with self._starting:
            if not (self._process and self._process.running):
                self.stop()
                program, password, [port] = find_redis(), secrets.token_hex(16), free_ports(1)
                self._url = f"redis://:{password}@127.0.0.1:{port}"
                # On standard input, where other users cannot read the password.
                settings = f"{SETTINGS}port {port}\nrequirepass {password}\n"
                # Newer releases will not start under a locale that is named and not installed.
                self._process = Process([program, "-"], os.environ | {"LC_ALL": "C"}, settings)
            with connect(self._url) as client:
                self._process.wait_until(client.ping, "Redis")
            return self._url

    def stop(self) -> None:
        if self._process:
            self._process.stop()


private_redis = PrivateRedis()
atexit.register(private_redis.stop)


def configured_url() -> str:
    """Return the URL of a lab that is already running, if the environment names one."""
    return os.environ.get(URL_VARIABLE, "").rstrip("/")


def find_redis() -> str:
    """Return the `redis-server` on PATH, or else fetch conda-forge's build, once."""
    if on_path := shutil.which("redis-server"):
        return on_path
    try:
        return str(conda_forge.fetched("redis", "redis-server") / "bin" / "redis-server")
    except conda_forge.NotFetched as cause:
        raise LabError(
            f"There is no redis-server on PATH, and fetching one from conda-forge failed ({cause}):"
            " install Redis with your package manager. The lessons also run with"
            " `make learn-docker`."
        ) from cause
