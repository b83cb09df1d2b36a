"""A Redis process for one address of one namespace, which can be stopped and touch no other."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from retrylab.servers.addresses import host_name
from retrylab.servers.client import connect
from retrylab.servers.keyspace import Keyspace
from retrylab.servers.process import Process, free_ports
from retrylab.servers.redis.private import SETTINGS, find_redis

MOVED = "moved"  # the key that has, by address, the URLs of a namespace's own servers


def moved(keys: Keyspace) -> dict[str, str]:
    """Return, by address, the URL at which this process reaches each of the namespace's own."""
    in_container = host_name(urlsplit(keys.url).hostname) != "localhost"
    listed = keys.redis.hgetall(keys.key(MOVED)).items()
    return {address: urls.split()[-1 if in_container else 0] for address, urls in listed}


class OwnRedis:
    """It has the password and the database numbers of the lab's Redis, so only its port differs."""

    def __init__(self, lab_url: str, public_port: int = 0) -> None:
        """With `public_port`, which is for a container, it listens on every interface."""
        self._lab_url = lab_url
        self._password = urlsplit(lab_url).password or ""
        private_port, elsewhere = free_ports(2)
        self._port = public_port or private_port
        self._settings = SETTINGS.replace("127.0.0.1", "0.0.0.0") if public_port else SETTINGS
        self.url = f"redis://:{self._password}@127.0.0.1:{self._port}"
        self._process: Process | None = None
        self._snapshot = b""
        self._launch(elsewhere)  # where no client looks for it, until it has its data

    def copy_from_the_lab(self, numbers: Iterable[str]) -> None:
        """Take these databases out of the lab's Redis."""
        for number in numbers:
            with (
                connect(self._lab_url, as_text=False) as lab,
                lab.client() as old,
                connect(f"{self._url}/{number}") as new,
            ):
                old.select(number)  # a connection that began there would be sent to this server
                _copy(old, new)
                old.flushdb()

    def stop(self) -> None:
        """Shut it down as its service manager would, with a snapshot of its data."""
        with connect(self._url) as client:
            client.shutdown(save=True)
        self._snapshot = (self._folder / "dump.rdb").read_bytes()
        self.close()

    def resume(self, loses_data: bool) -> None:
        if self._process and self._process.running:  # `stop` was interrupted
            self.stop()
        self._launch(self._port, b"" if loses_data else self._snapshot)

    def close(self) -> None:
        if self._process:
            self._process.stop()

    def _launch(self, port: int, snapshot: bytes = b"") -> None:
        self.close()
        program = find_redis()
        self._folder = Path(tempfile.mkdtemp(prefix="retrylab-redis-"))
        if snapshot:
            (self._folder / "dump.rdb").write_bytes(snapshot)
        settings = (
            f'{self._settings}port {port}\nrequirepass "{self._password}"\ndir "{self._folder}"\n'
        )
        environment = os.environ | {"LC_ALL": "C"}
        self._process = Process([program, "-"], environment, settings, self._folder)
        self._url = f"redis://:{self._password}@127.0.0.1:{port}"
        with connect(self._url) as client:
            self._process.wait_until(client.ping, "Redis")


def _copy(old: Any, new: Any) -> None:
    for key in old.keys():  # noqa: SIM118 (it is no dict)
        if (life := old.pttl(key)) and (value := old.dump(key)):
            new.restore(key, max(life, 0), value)
