"""A real web server on a free loopback port, and requests to it that you need not wait for."""

import contextlib
import http.client
import logging
import selectors
import threading
from collections.abc import Iterator
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

__all__ = ["serving"]

HOST = "127.0.0.1"


class Request:
    """A request that has been sent, like a browser tab that is still loading."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self._connection = connection
        self._answer: str | None = None

    def answer(self, timeout: float) -> str:
        """The response's status and body, or "no answer" if none has come within `timeout`."""
        if self._answer is None and self._arrives_within(timeout):
            response = self._connection.getresponse()
            self._answer = f"{response.status} {response.read().decode().strip()}"
        return self._answer or "no answer"

    def _arrives_within(self, seconds: float) -> bool:
        if self._connection.sock is None:  # the server has been shut down
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection.sock, selectors.EVENT_READ)
            return bool(selector.select(seconds))


class Server:
    def __init__(self, application: Any, threads: int) -> None:
        # Its warnings about waiting requests depend on timing, and would land in any cell.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._sockets: dict[int, Any] = {}
        server: Any = create_server(
            application, map=self._sockets, host=HOST, port=0, threads=threads
        )
        self._waitress = server
        self.port = int(server.effective_port)
        self._connections: list[http.client.HTTPConnection] = []
        self._serving = True
        self._closing_sockets = threading.Lock()
        server.pull_trigger = self._wake_loop
        self._loop = threading.Thread(target=self._serve, daemon=True)
        self._loop.start()

    def _serve(self) -> None:
        while self._serving:
            wasyncore.poll(self._waitress.adj.asyncore_loop_timeout, self._sockets)

    def _wake_loop(self) -> None:
        """Waitress would write to its pipe even after that is closed, and a view can end late."""
        with self._closing_sockets:
            if self._sockets:
                self._waitress.trigger.pull_trigger()

    def send(self, method: str, path: str) -> Request:
        """Send a request, and return without waiting for its answer."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=10)
        self._connections.append(connection)
        connection.request(method, path, headers={"Connection": "close"})
        return Request(connection)

    def close(self) -> None:
        self._waitress.task_dispatcher.shutdown()
        self._serving = False
        self._wake_loop()
        self._loop.join()
        with self._closing_sockets:
            wasyncore.close_all(self._sockets)
        for connection in self._connections:
            connection.close()


@contextlib.contextmanager
def serving(application: Any, threads: int) -> Iterator[Server]:
    """Serve a WSGI application with waitress, for the length of a `with` block."""
    with contextlib.closing(Server(application, threads)) as server:
        yield server
