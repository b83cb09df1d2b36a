"""Serve a WSGI application on a free loopback port, and send it requests without waiting."""

import contextlib
import http.client
import logging
import string
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from waitress import wasyncore
from waitress.server import create_server

from retrylab.errors import LabError

__all__ = ["serving"]

HOST = "127.0.0.1"
NO_ANSWER = "no answer"


class Request:
    """A request that has been sent, like a browser tab that is still loading."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        reader = ThreadPoolExecutor(1)
        self._answer = reader.submit(_read_answer, connection)
        reader.shutdown(wait=False)

    def answer(self, timeout: float) -> str:
        """Return the response's status and body, or "no answer" after `timeout` seconds."""
        try:
            return self._answer.result(timeout)
        except TimeoutError:
            return NO_ANSWER


def _read_answer(connection: http.client.HTTPConnection) -> str:
    try:
        with contextlib.closing(connection), connection.getresponse() as response:
            body = response.read().decode(response.headers.get_content_charset("utf-8"), "replace")
    except (OSError, http.client.HTTPException):  # the server hung up
        return NO_ANSWER
    return f"{response.status} {body.strip()}"


class Server:
    """A waitress server that runs in a thread of this process."""

    def __init__(self, application: Any, threads: int) -> None:
        if type(threads) is not int or threads < 1:
            raise LabError(f"`threads` must be a whole number from 1 up, not {threads!r}.")
        # Its warnings about waiting requests depend on timing, and would land in any cell.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._sockets: dict[int, Any] = {}
        server: Any = create_server(
            application, map=self._sockets, host=HOST, port=0, threads=threads
        )
        self._waitress = server
        self.port = int(server.effective_port)
        self._serving = True
        self._closing_sockets = threading.Lock()
        server.pull_trigger = self._wake_loop
        self._loop = threading.Thread(target=self._serve, daemon=True)
        self._loop.start()

    def _serve(self) -> None:
        while self._serving:
            wasyncore.poll(self._waitress.adj.asyncore_loop_timeout, self._sockets)

    def _wake_loop(self) -> None:
        """Wake the server's loop, unless its sockets are closed.

        A view can end late, and waitress would then write to a closed pipe.
        """
        with self._closing_sockets:
            if self._sockets:
                self._waitress.trigger.pull_trigger()

    def send(self, method: str, path: str) -> Request:
        """Send a request, and return without waiting for its answer."""
        if not self._serving:
            raise LabError("The server has stopped. Send requests inside its `with` block.")
        connection = http.client.HTTPConnection(HOST, self.port, timeout=None)
        as_a_browser_would = quote(path, safe=string.punctuation)
        connection.request(method, as_a_browser_would, headers={"Connection": "close"})
        return Request(connection)

    def close(self) -> None:
        """Let running views finish, then stop the loop and close every socket."""
        try:
            self._waitress.task_dispatcher.shutdown()  # waits up to 5 s for the views
        finally:
            self._serving = False
            self._wake_loop()
            self._loop.join()
            with self._closing_sockets:
                wasyncore.close_all(self._sockets)


@contextlib.contextmanager
def serving(application: Any, threads: int) -> Iterator[Server]:
    """Serve a WSGI application with waitress, for the length of a `with` block."""
    with contextlib.closing(Server(application, threads)) as server:
        yield server
