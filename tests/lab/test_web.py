"""The web server ends cleanly, whichever of its threads comes first."""

import socket
import threading

import pytest

from retrylab.web import HOST, serving


def hello(environ, start_response):
    start_response("200 OK", [("Content-Length", "5")])
    return [b"hello"]


def test_the_loop_may_end_before_it_is_woken_to(monkeypatch):
    """A view's last wake-up can be enough, while the thread that closes is stalled."""
    with serving(hello, threads=1) as server:
        assert server.send("GET", "/").answer(timeout=60) == "200 hello"
        trigger = server._waitress.trigger
        wake, closer = trigger._physical_pull, threading.current_thread()

        def stalled():
            if threading.current_thread() is closer:
                wake()
                server._loop.join()
            wake()

        monkeypatch.setattr(trigger, "_physical_pull", stalled)

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, server.port))


def test_a_view_that_outlasts_the_server_writes_to_no_other_file(tmp_path):
    with serving(hello, threads=1) as server:
        pass
    notes = tmp_path / "notes"
    with notes.open("w") as file:
        # The number of a closed pipe goes to the next file that is opened.
        server._waitress.trigger.trigger = file.fileno()
        server._waitress.pull_trigger()  # the last thing that waitress does for a request
    assert notes.read_text() == ""
