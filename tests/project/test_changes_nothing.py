"""The lab neither changes what it watches, nor is changed by what a test patches."""

import json.decoder
import os
import signal
import sys
import threading
from unittest.mock import patch

import fakeredis
import pytest
import redis
import shop
from celery import Celery, Task, signals
from celery.exceptions import SoftTimeLimitExceeded
from projects import SNIPPETS, SPAWN, passes, run, write
from sqlalchemy import event
from sqlalchemy.pool import Pool

from retrylab import real_worker, timeline
from retrylab.errors import LabError
from retrylab.servers.sink import StreamSink

app = Celery("watched", broker="redis://localhost:1/0", backend="redis://localhost:1/1")


@app.task(shared=False)
def nothing():
    pass


@app.task(shared=False, bind=True)
def meets_its_limit_in_the_recorder(self, doing):
    """Another thread takes the signal at the first moment that the recorder is writing."""
    write = StreamSink.write

    def signalled_write(sink, *args):
        StreamSink.write = write
        thread = threading.Thread(target=signal.raise_signal, args=[signal.SIGUSR1])
        try:
            thread.start()
            thread.join()
        except Exception:  # as a client library might
            pass
        write(sink, *args)

    StreamSink.write = signalled_write
    try:
        self.update_state(state="PROGRESS") if doing == "a write" else nothing.delay()
    except SoftTimeLimitExceeded:
        return "limit"
    return "lost"


def test_a_soft_limit_that_comes_while_the_recorder_works_reaches_the_task():
    with real_worker(app, pool="prefork"):
        for doing in ("a write", "a send"):
            assert meets_its_limit_in_the_recorder.delay(doing).get(timeout=30) == "limit"
        assert timeline(nothing.delay()).errors == []


def test_a_dead_connection_fails_the_write_as_on_a_plain_worker(tmp_path):
    on_sql = Celery(broker="redis://localhost:1/0", backend=f"db+sqlite:///{tmp_path}/results")
    on_sql.conf.result_backend_always_retry = False
    on_sql.conf.database_engine_options = {"pool_pre_ping": False}
    opened = []

    @on_sql.task(shared=False, name="report")
    def report(loses_connections):
        for connection in opened if loses_connections else ():
            connection.close()

    def collect(connection, _):
        opened.append(connection)

    event.listen(Pool, "connect", collect)
    try:
        with real_worker(on_sql, pool="prefork"):
            assert timeline(report.delay(False)).errors == []
            result = report.delay(True)
            story = timeline(result)
            assert result.state == "FAILURE"
    finally:
        event.remove(Pool, "connect", collect)
    assert len(story.errors) == 1
    assert "SUCCESS None: not stored" in repr(story)


FAKES = {
    "redis.Redis.from_url": lambda *_, **__: fakeredis.FakeRedis(),
    "redis.from_url": lambda *_, **__: fakeredis.FakeRedis(),
    "redis.Redis.eval": None,
    "redis.Redis.xread": None,
    "json.dumps": None,
}


@pytest.mark.parametrize("name", FAKES)
def test_the_labs_own_client_and_json_survive_a_patch(name):
    with patch(name, FAKES[name]), real_worker(app):
        story = timeline(nothing.apply_async(countdown=60))
    assert (story.attempts, story.errors, story.problems) == (1, [], [])


def test_a_patch_that_breaks_celerys_own_client_is_named():
    names_it = pytest.raises(LabError, match="patched `ConnectionPool`")
    with patch("redis.ConnectionPool"), names_it, real_worker(app):
        nothing.delay().get(timeout=20)


def test_an_error_in_taking_a_message_is_shown():
    lost = Celery(broker="redis://localhost:1/0")
    lost.conf.timezone = "Mars/Base"
    with real_worker(lost) as lab:
        lost.send_task("celery.accumulate", [1])
        lab.wait(lambda states: len(states.deliveries) > 1)
        assert "Taking a message failed with ZoneInfoNotFound" in repr(timeline(wait=0))


def test_prefork_starts_where_json_refuses_infinity():
    with patch.dict(json.decoder._CONSTANTS, clear=True), real_worker(shop.app, pool="prefork"):
        assert timeline(shop.wrapped.delay()).delays == [180]


def test_a_patch_that_a_library_makes_inside_the_block_outlasts_it():
    plain = Task.retry
    try:
        with real_worker(app):
            inner = Task.retry
            Task.retry = theirs = lambda *args, **kwargs: inner(*args, **kwargs)
        assert Task.retry is theirs
        with pytest.raises(KeyError):
            nothing.retry(exc=KeyError())
    finally:
        Task.retry = plain


def test_importing_gevent_as_sentry_does_leaves_the_test_untraced(tmp_path):
    script = "import sys, gevent.monkey, shop, retrylab\n"
    script += "with retrylab.real_worker(shop.app):\n    print(sys.gettrace())"
    write(tmp_path, {"shop.py": SNIPPETS["shop.py"], "script.py": script})
    assert passes(tmp_path, "python script.py").split() == ["None"]


def test_flushall_names_flushdb():
    with real_worker(app), pytest.raises(LabError, match="flushdb"):
        redis.Redis().flushall()


def test_an_app_with_no_broker_is_not_taken_for_one_on_rabbitmq():
    bare = Celery()

    @bare.task(shared=False, acks_late=True)
    def later():
        pass

    with real_worker(bare):
        story = timeline(later.apply_async(countdown=2400))
    assert story.problems == []
    assert "The app has no broker, so this ran on Redis." in repr(story)


def test_a_worker_that_dies_before_it_can_report_shows_what_it_printed(monkeypatch):
    def fails():
        print("no licence for this machine", file=sys.stderr, flush=True)
        os._exit(3)

    monkeypatch.setattr("retrylab.worker.boot.run", fails)
    with pytest.raises(LabError, match=r"status 3 as it started.*\nno licence for this machine"):
        real_worker(app, pool="prefork").__enter__()


def test_a_worker_that_fails_in_a_signal_receiver_shows_its_error():
    def refuses(**_):
        sys.exit("the settings are wrong")

    signals.worker_init.connect(refuses)
    try:
        with pytest.raises(LabError, match="the settings are wrong"):
            real_worker(app, pool="prefork").__enter__()
    finally:
        signals.worker_init.disconnect(refuses)


ONLY_IN_THE_POOL = """\
import billiard
from celery import Celery
from retrylab import real_worker

app = Celery(broker="redis://localhost:1/0")
if billiard.current_process().name != "MainProcess":
    raise OSError("only one process may have the device")

def start():
    with real_worker(app, pool="prefork"):
        pass
"""


def test_a_spawned_pool_process_that_cannot_load_the_app_shows_its_error(tmp_path):
    write(tmp_path, {"device.py": ONLY_IN_THE_POOL})
    status, printed = run(tmp_path, "python -c 'import device; device.start()'", **SPAWN)
    assert status == 1
    assert "OSError: only one process may have the device" in printed


IN_A_LOOP = """\
import asyncio, django
from celery import Celery
from django.conf import settings
from django.db import connection
from retrylab import real_worker

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}})
django.setup()
app = Celery(broker="redis://localhost:1/0", backend="redis://localhost:1/1")

@app.task
def ping():
    return "pong"

async def test():
    with real_worker(app, pool="prefork"):
        print(ping.delay().get(timeout=30), asyncio.get_running_loop().is_running())

connection.ensure_connection()
asyncio.run(test())
"""


def test_prefork_opens_in_an_async_test_of_a_django_project(tmp_path):
    write(tmp_path, {"in_a_loop.py": IN_A_LOOP})
    assert passes(tmp_path, "python in_a_loop.py").split() == ["pong", "True"]
