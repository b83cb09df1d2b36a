"""The web server takes a learner's own views, and ends cleanly whichever thread comes first."""

import socket
import threading

import pytest
from flask import Flask, Response, request

from retrylab.errors import LabError
from retrylab.web import HOST, serving


def hello(environ, start_response):
    start_response("200 OK", [("Content-Length", "5")])
    return [b"hello"]


def site_with(view):
    site = Flask("site")
    site.add_url_rule("/<name>", "page", view)
    return site


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ("café".encode(), "text/plain", "café"),
        ("café".encode("latin-1"), "text/plain; charset=iso-8859-1", "café"),
        (b"\x89PNG", "image/png", "\ufffdPNG"),
    ],
)
def test_any_body_comes_as_text(body, kind, text):
    with serving(site_with(lambda name: Response(body, content_type=kind)), threads=1) as server:
        assert server.send("GET", "/a").answer(timeout=60) == f"200 {text}"


@pytest.mark.parametrize("path", ["/café noir?q=☕&r=1", "/caf%C3%A9%20noir?q=%E2%98%95&r=1"])
def test_a_path_arrives_as_from_a_browser(path):
    with serving(site_with(lambda name: name + request.args["q"]), threads=1) as server:
        assert server.send("GET", path).answer(timeout=60) == "200 café noir☕"


def test_half_a_response_is_no_answer_yet():
    begun, may_end = threading.Event(), threading.Event()

    def halves():
        yield "one"
        begun.set()
        may_end.wait(60)
        yield " two"

    with serving(site_with(lambda name: halves()), threads=1) as server:
        visitor = server.send("GET", "/a")
        assert begun.wait(60)
        assert visitor.answer(timeout=0.1) == "no answer"
        may_end.set()
        assert visitor.answer(timeout=60) == "200 one two"


def test_an_answer_outlasts_the_server():
    sent = threading.Event()

    def site(environ, start_response):
        yield from hello(environ, start_response)
        sent.set()

    with serving(site, threads=1) as server:
        visitor = server.send("GET", "/")
        assert sent.wait(60)
    assert visitor.answer(timeout=60) == "200 hello"
    with pytest.raises(LabError, match="has stopped"):
        server.send("GET", "/")


@pytest.mark.parametrize("threads", [0, -1, None, "2"])
def test_threads_must_be_a_count(threads):
    with pytest.raises(LabError, match="`threads`"), serving(hello, threads=threads):
        pass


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
