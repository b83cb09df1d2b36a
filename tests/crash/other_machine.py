"""Crash tests of tasks that call another machine. It runs in a network namespace of its own."""

import asyncio
import contextlib
import http.client
import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import redis
from celery import Celery, signals

from retrylab import crash_test, real_worker, timeline

HOST = "192.0.2.1"  # an address of this namespace's own, which is not loopback

app = Celery("calls", broker="redis://", backend="redis://")
requests = []
opened = {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        requests.append(self.path)
        self.send_response(204)
        self.end_headers()


server = ThreadingHTTPServer(("", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
PORT = server.server_port


def get(host=HOST):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{host}:{PORT}/")


def swallowed():
    with contextlib.suppress(Exception):
        get()


def in_a_thread():
    thread = threading.Thread(target=swallowed)
    thread.start()
    thread.join()


CALLS = {
    "urllib": get,
    "swallowed": swallowed,
    "thread": in_a_thread,
    "asyncio": lambda: asyncio.run(asyncio.open_connection(HOST, PORT)),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (HOST, PORT)),
    "already open": lambda: opened["connection"].request("GET", "/"),
    "loopback": lambda: get("localhost"),
    "by name": lambda: get("gateway.invalid"),
    "redis": lambda: redis.Redis(HOST, PORT).incr("count"),
}


@app.task
def call(how):
    CALLS[how]()


@app.task
def alerts():
    return None


@signals.task_failure.connect
def alert(sender, **_):
    if sender.name == alerts.name:
        get()


@pytest.fixture(autouse=True)
def fresh():
    requests.clear()
    opened["connection"] = http.client.HTTPConnection(HOST, PORT)
    opened["connection"].connect()


def report_on(how, **options):
    with real_worker(app, pool="prefork", concurrency=2, **options):
        return crash_test(lambda: timeline(call.delay(how)), ["duplicate"])


@pytest.mark.parametrize("how", ["urllib", "swallowed", "thread", "asyncio", "udp", "already open"])
def test_it_is_refused_and_named(how):
    report = report_on(how)
    assert not report
    assert f"tried to connect to {HOST}:{PORT}" in report.failures[0].finding
    assert f"{HOST}:{PORT}" in repr(report.failures[0].timeline)
    assert requests == []


def test_a_host_is_named_as_the_task_wrote_it():
    assert f"gateway.invalid:{PORT}" in str(report_on("by name"))


def test_a_receiver_that_the_main_process_runs_after_a_kill_is_refused():
    with real_worker(app, pool="prefork"):
        report = crash_test(lambda: timeline(alerts.delay()), ["kill"])
    assert f"{HOST}:{PORT}" in str(report)
    assert requests == []


@pytest.mark.parametrize(
    ("how", "keep"),
    [
        ("urllib", [f"{HOST}:{PORT}"]),
        ("urllib", [HOST]),
        ("loopback", []),
        ("loopback", ["/run/redis.sock"]),
    ],
)
def test_loopback_and_a_kept_server_are_reached(how, keep):
    assert report_on(how, keep=keep)
    assert requests


def test_another_port_of_a_kept_host_is_refused():
    assert not report_on("urllib", keep=[f"{HOST}:1"])


def test_a_redis_client_goes_to_the_lab():
    assert report_on("redis")


def test_outside_a_crash_test_the_same_worker_connects():
    with real_worker(app, pool="prefork", concurrency=2):
        crash_test(lambda: timeline(call.delay("urllib")), ["duplicate"])
        call.delay("urllib").get(timeout=30)
    assert len(requests) == 1
