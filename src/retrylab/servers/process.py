"""A server's process, which ends with the process that started it."""

import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import redis

from retrylab.errors import LabError
from retrylab.record.real_time import RealTime
from retrylab.servers.kill_on_exit import KillOnExit

START_SECONDS = 60


def free_ports(count: int) -> list[int]:
    """Reserve ports for about a minute, since a server may take seconds to bind them."""
    return [_reserve_port() for _ in range(count)]


def _reserve_port() -> int:
    # The end that hangs up first leaves its port in TIME_WAIT. The system then gives that port
    # to nobody by chance, and a server that asks for it with SO_REUSEADDR still gets it.
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as caller:
        address = listener.getsockname()
        caller.connect(address)
        with listener.accept()[0] as accepted:
            accepted.shutdown(socket.SHUT_RDWR)
        # Closing is not enough: a process that another thread has just forked has a copy of each.
        with suppress(OSError):  # macOS refuses to shut a listener down
            listener.shutdown(socket.SHUT_RDWR)
        return int(address[1])


class Process:
    def __init__(
        self,
        command: list[str],
        environment: Mapping[str, str],
        stdin: str = "",
        folder_to_remove: Path | None = None,
    ) -> None:
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed by stop)
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            text=True,
            cwd="/",  # Redis would load a dump.rdb that it found in the learner's folder
            env=environment,
            start_new_session=True,  # out of reach of the kernel's interrupts
        )
        self._kill_on_exit = KillOnExit(self._process.pid, folder_to_remove)
        assert self._process.stdin
        with self._process.stdin as pipe:
            pipe.write(stdin)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until(
        self,
        ready: Callable[[], object],
        name: str,
        seconds: float = START_SECONDS,
        pause: float = 0.01,
    ) -> None:
        deadline = RealTime.monotonic() + seconds
        while self.running and RealTime.monotonic() < deadline:
            with suppress(redis.RedisError):
                if ready():
                    return
            RealTime.sleep(pause)
        self._output.seek(0)
        last_line = self._output.read().strip().rpartition("\n")[2] or "it printed nothing"
        self.stop()
        raise LabError(f"{name} did not start ({last_line}): try again.")

    def shut_down(self, seconds: float = START_SECONDS) -> None:
        """Send SIGTERM, and give it so many seconds before `stop`."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self.stop()

    def stop(self) -> None:
        if not self._output.closed:
            self._kill_on_exit.kill()
            self._process.wait()
            self._output.close()
