"""Which calls are a crash test's steps, and which cost it nothing."""

import asyncio
import ctypes
import functools
import json
import logging
import os
import pathlib
import re
import sqlite3
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import redis
import redis.asyncio
import requests
import sqlalchemy
from celery import Celery

from retrylab import crash_test, real_worker, timeline

URL = "redis://localhost:1/0"
app = Celery("effects", broker=URL, backend=URL, set_as_current=False)
store = redis.Redis.from_url(URL)
task = app.task(acks_late=True, reject_on_worker_lost=True, shared=False)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def path(name):
    return os.path.join(os.environ["EFFECTS_FOLDER"], name)


def plumbing():
    total = 0
    for number in range(2000):
        total += len(re.sub("1", "", json.dumps({"n": number})))
    logger = logging.getLogger("effects")
    logger.addHandler(handler := logging.FileHandler(path("log")))
    logger.error("the total is %s", total)
    logger.removeHandler(handler)
    print(total)


async def in_asyncio():
    client = redis.asyncio.Redis.from_url(URL, socket_timeout=5)
    await client.incr("n")
    await client.pipeline().incr("n").incr("n").execute()
    await client.aclose()


def over_http():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    session = requests.Session()
    session.trust_env = False
    opener.open(url := os.environ["EFFECTS_URL"], b"x").read() or session.post(url, "x")


def in_sqlite():
    with sqlite3.connect(path("db")) as db:
        db.cursor().execute("CREATE TABLE IF NOT EXISTS t (n)").fetchall()


def in_sqlalchemy():
    with sqlalchemy.create_engine(f"sqlite:///{path('db')}").begin() as db:
        db.exec_driver_sql("CREATE TABLE IF NOT EXISTS t (n)")
        db.exec_driver_sql("SELECT name FROM sqlite_master")
        db.exec_driver_sql("SELECT count(*) FROM t")
        db.exec_driver_sql("INSERT INTO t VALUES (1)")


def in_a_file():
    with pathlib.Path(path("file")).open("w") as file:
        json.dump(list(range(100)), file)
    os.remove(path("file"))


def in_threads():
    with ThreadPoolExecutor() as threads:
        threads.submit(store.incr, "n").result()
        threads.submit(lambda: store.sadd("all", 1)).result()


def through_hidden_calls():
    sync = ctypes.CDLL(None).fsync
    sync(-1)
    touch = functools.partial(os.utime, path(""))
    touch()


@task
def child():
    pass


CASES = {
    "plumbing": (plumbing, []),
    "redis": (lambda: store.incr("n") and store.get("n"), ["INCRBY", "GET"]),
    "pipeline": (lambda: store.pipeline().incr("n").incr("n").execute(), ["a pipeline"]),
    "asyncio": (lambda: asyncio.run(in_asyncio()), ["INCRBY", "a pipeline"]),
    "http": (over_http, ["a request", "a request"]),
    "sqlite3": (in_sqlite, ["execute()", "__exit__()"]),
    # The pool rolls a connection back as it is returned.
    "sqlalchemy": (in_sqlalchemy, ["CREATE", "SELECT", "SELECT", "INSERT", "COMMIT", "ROLLBACK"]),
    "file": (in_a_file, ["open()", "write()", "close()", "remove()"]),
    "program": (lambda: subprocess.check_output(["true"]), ["running a program"]),
    "threads": (in_threads, ["INCRBY", "SADD"]),
    "hidden": (through_hidden_calls, ["sync()", "touch()"]),
    "task": (lambda: child.delay(), ["sending child"]),
}


@task
def run(name):
    CASES[name][0]()


class Notifies(app.Task):
    def on_success(self, *_):
        store.incr("n")


@app.task(base=Notifies, acks_late=True, reject_on_worker_lost=True, shared=False)
def in_a_hook():
    pass


@task
def reads_first():
    for number in range(150):
        store.get(f"setting {number}")
    if not store.exists("n"):
        store.incr("n")


@task
def reads_two_keys():
    sent = store.get("sent")
    if store.get("ready") and not sent:
        store.incr("n")
    store.mset({"sent": 1, "ready": 1})


@task
def loops(times):
    for number in range(times):
        store.sadd("all", number)


@task
def wrong_late_in_a_loop():
    for number in range(6):
        if store.setnx(f"claim {number}", 1) and number == 5:
            store.incr("n")


_is_warm = []


@task
def warms_up():
    if not _is_warm:
        _is_warm.append(store.set("warm", 1))
    return "done"


@task
def differs_each_time():
    if store.incr("runs") <= 2:
        store.set("early", 1)
    return "done"


@pytest.fixture(scope="module", autouse=True)
def worker(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("EFFECTS_FOLDER", str(tmp_path_factory.mktemp("effects")))
        patch.setenv("EFFECTS_URL", f"http://127.0.0.1:{server.server_port}/")
        with real_worker(app, pool="prefork", concurrency=2):
            yield
        server.shutdown()


def counts(task, *args, total=1):
    def check():
        store.delete("n", "all", "sent", "ready", *(f"claim {n}" for n in range(6)))
        timeline(task.delay(*args))
        assert int(store.get("n") or 0) == total, f"n is {store.get('n')}"

    return check


@pytest.mark.parametrize("name", CASES)
def test_each_effect_ends_one_step(name):
    report = crash_test(lambda: run.delay(name).get(timeout=20), ["duplicate"], max_runs=1)
    found = [step.what.partition(" on ")[0] for step, _ in report.planned if not step.is_last]
    assert (found, report.failures, len(report.tried)) == (CASES[name][1], [], 1)


def test_an_effect_in_a_hook_has_a_step_on_each_side():
    report = crash_test(counts(in_a_hook), ["kill"])
    line = Notifies.on_success.__code__.co_firstlineno + 1
    steps = [(step.place.line, step.is_last) for step, _ in report.planned]
    assert steps[1:] == [(line, False), (line, True)]
    # Some releases of Celery run the task again, and others go by its stored result.
    assert [failure.line for failure in report.failures] == [line]


def test_reads_of_what_nothing_writes_cost_no_run():
    report = crash_test(counts(reads_first))
    assert (len(report.planned), report.not_tried) == (5, 0)
    assert [(each.fault, each.step.what) for each in report.failures] == [("duplicate", "INCRBY")]


def test_a_copy_runs_between_two_reads_of_what_it_writes():
    [failure] = crash_test(counts(reads_two_keys, total=0), ["duplicate"]).failures
    assert failure.line == reads_two_keys.run.__code__.co_firstlineno + 3


def test_every_visit_of_a_loop_is_tried():
    report = crash_test(counts(loops, 5, total=0), ["duplicate"])
    assert report
    assert "held in 6 runs" in str(report)


def test_a_fault_late_in_a_loop_is_found():
    [failure] = crash_test(counts(wrong_late_in_a_loop), ["kill"]).failures
    assert failure.step.what == "INCRBY"


def test_a_report_that_met_the_limit_is_false_and_says_what_to_do():
    report = crash_test(counts(loops, 50, total=0), ["duplicate"], max_runs=2)
    assert (bool(report), report.failures, report.not_tried) == (False, [], 49)
    assert "is not cleared: 49 of 51 runs" in str(report)
    assert "raise `max_runs`" in str(report)


def test_a_step_that_only_a_new_process_takes_is_tried():
    report = crash_test(counts(warms_up, total=0), ["duplicate"])
    assert report, str(report)
    assert report.steps == 2


def test_a_step_that_never_comes_again_is_not_passed_off_as_held():
    report = crash_test(counts(differs_each_time, total=0), ["duplicate"])
    assert (bool(report), report.failures, report.not_tried) == (False, [], 1)
    assert "did not come to that step again" in str(report)
