"""Start the course with a user's command, and run cells through its JupyterLab's own API.

The tests of `retrylab start`, Compose and the hub use this too.
"""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import requests
import websocket

T = TypeVar("T")

ADD = "%%worker\n@app.task\ndef add(x, y):\n    return x + y"


def wait_for(condition: Callable[[], T | None], seconds: float = 60) -> T:
    """The condition's first true value. A server that refuses connections is not ready yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"Waited {seconds} s for {condition}")


def text_of(output: Mapping[str, Any]) -> str:
    """What an output shows as plain text, whether it is live or stored in a notebook."""
    return str(output.get("text") or output.get("data", {}).get("text/plain", "") + "\n")


class CellFailed(Exception):
    pass


class Kernel:
    def __init__(self, socket: websocket.WebSocket) -> None:
        self._socket = socket
        self._request = ""

    def run(self, code: str) -> str:
        self.send(code)
        return self.output()

    def send(self, code: str) -> None:
        self._request = uuid.uuid4().hex
        header = {"msg_id": self._request, "msg_type": "execute_request", "version": "5.3"}
        message = {
            "channel": "shell",
            "header": header,
            "parent_header": {},
            "metadata": {},
            "content": {"code": code, "silent": False, "stop_on_error": False},
        }
        self._socket.send(json.dumps(message))

    def output(self) -> str:
        """The text that the last cell shows. Raises CellFailed if the cell or the kernel does."""
        text, error = "", None
        while True:
            message = json.loads(self._socket.recv())
            content = message["content"]
            if content.get("execution_state") in ("restarting", "dead"):
                raise CellFailed("The kernel died")
            if message["parent_header"].get("msg_id") != self._request:
                continue
            match message["msg_type"]:
                case "stream" | "display_data" | "execute_result":
                    text += text_of(content)
                case "error":
                    error = f"{content['ename']}: {content['evalue']}"
                case "status" if content["execution_state"] == "idle":
                    if error:
                        raise CellFailed(error)
                    return text.strip()

    def first_result(self) -> str:
        self.run("%load_ext retrylab")
        self.run(ADD)
        return self.run("print(add.delay(2, 3).get(timeout=30))")


@dataclass
class Jupyter:
    url: str
    token: str

    def call(self, method: str, path: str, /, **body: Any) -> Any:
        response = requests.request(
            method,
            f"{self.url}/api/{path}",
            headers={"Authorization": f"token {self.token}"},
            json=body or None,
            timeout=120,
        )
        response.raise_for_status()
        return response.json() if response.content else None

    def open_notebook(self, path: str = "scratch.ipynb") -> Kernel:
        session = self.call(
            "POST", "sessions", path=path, type="notebook", kernel={"name": "python3"}
        )
        address = f"ws{self.url.removeprefix('http')}/api/kernels/{session['kernel']['id']}"
        header = {"Authorization": f"token {self.token}"}
        return Kernel(websocket.create_connection(f"{address}/channels", 120, header=header))


@dataclass
class Command:
    process: subprocess.Popen[bytes]
    log: Path

    def printed(self, pattern: str, seconds: float = 600) -> re.Match[str]:
        """Wait until the command has printed something that matches."""

        def search() -> re.Match[str] | None:
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log.read_text())
            if ended and not found:
                raise ChildProcessError(self.log.read_text())
            return found

        return wait_for(search, seconds)

    def jupyter(self) -> Jupyter:
        """The JupyterLab whose address the command printed, once it answers."""
        address = self.printed(r"(http://127\.0\.0\.1:\d+)/\S*\?token=(\w+)")
        server = Jupyter(address[1], address[2])
        wait_for(lambda: server.call("GET", "status"))
        return server

    def press_ctrl_c(self) -> int:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)


def _restore_terminal_signals() -> None:
    """Stop ignoring SIGINT and SIGHUP, as a background job and a command under nohup do."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def running(
    command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None
) -> Iterator[Command]:
    """Run a command as if in a terminal of its own, and end it with Ctrl-C."""
    # A learner's shell has neither: the first stops progress, and the second names a lab.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTEST_CURRENT_TEST", "RETRYLAB_REDIS_URL")
    }
    with tempfile.NamedTemporaryFile(mode="ab") as log:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**inherited, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=_restore_terminal_signals,
        )
        started = Command(process, Path(log.name))
        try:
            yield started
        finally:
            started.press_ctrl_c()
