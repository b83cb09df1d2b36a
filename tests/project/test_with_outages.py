"""`outage` under `real_worker`: a server really stops, and the timeline says what that cost."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest
import redis
from _jupyter import wait_for
from celery import Celery
from celery.backends.redis import RedisBackend
from celery.exceptions import Reject
from celery.exceptions import TimeoutError as GetTimeout
from kombu.exceptions import OperationalError

from retrylab import outage, own_redis, real_worker, timeline
from retrylab.crawler import site
from retrylab.errors import LabError
from retrylab.servers.redis.own import OwnRedis
from retrylab.testing.project_lab import free_latest_lab

# Celery's own, about the errors that these tests cause.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Exception raised outside body", "ignore::celery.exceptions.CPendingDeprecationWarning"
)
FOR_EVER = {"result_backend_always_retry": True}
RETRIES_WRITES = pytest.mark.skipif(
    "exception_safe_to_retry" not in vars(RedisBackend), reason="Redis ignores that setting here"
)


def project(broker="redis://broker", backend="redis://results/1", **settings):
    app = Celery(broker=broker, backend=backend, set_as_current=False)
    app.conf.update(settings)
    return app, app.task(name="fetch", shared=False)(fetch)


def fetch(url):
    return site.get(url).url


def held(task):
    site.script("a", "hold", "ok")
    result = task.delay("a")
    site.wait_until_held("a")
    return result


def texts(story):
    return [row.text for row in story.rows]


@pytest.mark.parametrize("pool", ["solo", "threads", "prefork"])
def test_a_result_that_is_due_in_an_outage_is_lost_and_an_earlier_one_is_kept(pool):
    app, task = project()
    with real_worker(app, pool=pool):
        earlier = task.delay("b")
        result = held(task)
        timeline(earlier)
        with outage("backend"):
            site.release("a")
        story = timeline(result)
        assert task.delay("c").get(timeout=30) == "c"
    assert story.problems == [
        "The result of fetch, SUCCESS 'a', was never stored: the backend was down."
    ]
    assert texts(story)[-3:] == [
        "SUCCESS 'a': not stored, the backend is down",
        "FAILURE: not stored, the backend is down",
        "Redis is back, with its data",
    ]
    assert (earlier.state, result.state) == ("SUCCESS", "PENDING")


@RETRIES_WRITES
def test_a_write_that_is_retried_for_ever_waits_for_the_end_and_holds_up_the_next_task():
    app, task = project(**FOR_EVER)
    with real_worker(app):
        first, second = held(task), task.delay("b")
        with outage("backend"):
            site.release("a")
            assert [each.partition(" is ")[2] for each in timeline().problems] == [
                "waiting for the outage to end.",
                "behind an attempt that is waiting for the outage to end.",
            ]
        story = timeline()
        assert (first.get(), second.get(), story.problems) == ("a", "b", [])
        assert story.log.count("Failed operation") <= 1
        replay = repr(story.replay())
        assert replay.index("The outage begins") < replay.index("down:") < replay.index("is back")
        with outage("backend"), pytest.raises(LabError, match="until the outage ends"):
            app.AsyncResult(first.id).state  # noqa: B018
        assert "kept waiting" in timeline().problems[0]


def test_an_address_goes_down_whole_and_another_stays_up():
    app, task = project(broker="redis://one/0", backend="redis://one/1")
    same, other = redis.Redis("one", db=7), redis.Redis("two")
    with real_worker(app):
        same.set("key", 1, ex=100)
        with outage("backend"):
            assert other.ping()
            with pytest.raises(redis.ConnectionError):
                same.ping()
            with pytest.raises(OperationalError):
                task.apply_async(["a"], ignore_result=True)
        assert 0 < same.ttl("key") <= 100
        assert task.apply_async(["a"], countdown=101).get() == "a"
        assert not same.exists("key"), "a skip ages the keys of a Redis that has moved"


@pytest.mark.parametrize(("timeout", "error"), [(None, LabError), (600, GetTimeout)])
def test_get_ends_while_the_broker_is_down_and_an_empty_broker_is_a_problem(timeout, error):
    app, task = project()
    with real_worker(app):
        _, queued = held(task), task.delay("b")
        with outage("broker", loses_data=True):
            with pytest.raises(error):
                queued.get(timeout=timeout)
            site.release("a")
        assert timeline().problems == [
            "fetch #2, attempt 1 is lost: the broker came back without it."
        ]


@pytest.mark.parametrize("requeue", [None, False, True])
def test_an_answer_that_does_not_reach_the_broker_leaves_the_message_there(requeue):
    app, _ = project()

    @app.task(acks_late=True, shared=False)
    def answered(url):
        site.get(url)
        if requeue is not None and site.requests(url) == 1:
            raise Reject(requeue=requeue)

    with real_worker(app):
        result = held(answered)
        with outage("broker"):
            site.release("a")
        story = timeline(result)
        assert (story.attempts, result.state, story.trace.unfinished) == (2, "SUCCESS", {})
        assert sum("the broker does not answer" in text for text in texts(story)) == 1


def test_a_busy_solo_worker_that_never_noticed_does_not_hold_the_block_up():
    app, task = project()
    with real_worker(app) as lab:
        result = held(task)
        with outage("broker"):
            pass
        assert lab.states.workers.cut_off
        site.release("a")
        assert (result.get(), task.delay("b").get()) == ("a", "b")


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_the_server_comes_back_after_an_exception_and_ends_with_the_lab(error):
    app, task = project()
    with real_worker(app):
        first = own_redis("backend").info()["process_id"]
        with pytest.raises(error), outage("backend"):
            assert not psutil.pid_exists(first)
            raise error
        assert task.delay("a").get() == "a"
        second = own_redis("backend").info()["process_id"]
    free_latest_lab()
    assert not psutil.pid_exists(second)


@pytest.mark.parametrize("loses_data", [False, True])
def test_an_unread_rpc_result_is_a_problem_once_its_queue_is_emptied(loses_data):
    app, task = project(backend="rpc://")
    with real_worker(app):
        read = task.delay("a")
        read.get()
        timeline(unread := task.delay("b"))
        with outage("backend", loses_data=loses_data):
            pass
        story = timeline(unread)
        assert timeline(read).problems == []
        assert ["not known to have reached" in p for p in story.problems] == [True] * loses_data
        assert story.trace.result.state == ("" if loses_data else "SUCCESS")
        assert unread.state == ("PENDING" if loses_data else "SUCCESS")


def test_rabbitmq_loses_an_unread_rpc_result_though_it_keeps_its_data():
    app, task = project(broker="amqp://", backend="rpc://")
    with real_worker(app, broker="rabbitmq"):
        timeline(result := task.delay("a"))
        with outage("broker"):
            pass
        with pytest.raises(GetTimeout):
            result.get(timeout=1)
        assert "not known to have reached" in timeline(result).problems[0]


def test_a_solo_worker_that_dies_of_postgresql_being_down_is_a_problem():
    app, task = project(backend="db+postgresql://results/shop")
    with real_worker(app):
        timeline(task.delay("b"))
        result = held(task)
        with outage("backend"):
            site.release("a")
        story = timeline(result)
    assert story.problems[-1].startswith("A worker died of ")
    assert any("dies of" in text for text in texts(story))


def test_a_result_that_had_expired_is_not_blamed_on_the_outage():
    app, task = project(result_expires=600)
    with real_worker(app):
        timeline(expired := task.delay("a"))
        timeline(lost := task.apply_async(["b"], countdown=601))
        with outage("backend", loses_data=True):
            pass
        assert "has expired" in timeline(expired).problems[0]
        assert "came back without it" in timeline(lost).problems[0]


def test_the_first_send_can_succeed_with_the_backend_down():
    app, task = project()
    with real_worker(app):
        timeline(earlier := task.delay("a"))
        with outage("backend"):
            sent = task.delay("b")
            with pytest.raises((RuntimeError, OperationalError)):  # the second on Celery 5.2
                task.delay("c")
        assert (earlier.state, sent.state) == ("SUCCESS", "PENDING")


@pytest.mark.parametrize(("pool", "runs"), [("solo", 2), ("prefork", 1)])
def test_only_the_solo_pool_has_yet_to_acknowledge_a_running_task(pool, runs):
    app, task = project()
    with real_worker(app, pool=pool):
        result = held(task)
        with outage("broker"):
            site.release("a")
        assert timeline(result).attempts == runs


def test_an_evicted_result_is_a_problem():
    app, task = project()
    with real_worker(app):
        server, result = own_redis("backend"), task.delay("a")
        timeline(result)
        server.config_set("maxmemory-policy", "allkeys-lru")
        server.config_set("maxmemory", 1)
        wait_for(lambda: not server.dbsize())
        assert "has expired or been evicted" in timeline(result).problems[0]


@pytest.mark.parametrize(
    ("backend", "role", "says"),
    [
        ("redis://", "redis", 'takes "broker" or "backend"'),
        (None, "backend", "has no result backend"),
        ("cache+memory://", "backend", "CacheBackend, is on none"),
    ],
)
def test_what_cannot_be_stopped_is_refused(backend, role, says):
    with real_worker(project(backend=backend)[0]), pytest.raises(LabError, match=says):
        outage(role).__enter__()


def test_an_outage_needs_a_lab_and_no_other_outage():
    with pytest.raises(LabError, match="inside `with real_worker"):
        outage("broker").__enter__()
    with real_worker(project()[0]), outage("backend"), pytest.raises(LabError, match="already"):
        outage("broker").__enter__()


def test_rabbitmq_really_stops_and_keeps_or_loses_a_message():
    app, task = project(broker="amqp://")
    with real_worker(app, broker="rabbitmq") as lab:
        server = lab.namespace.servers["rabbitmq"].admin()
        for loses_data in (False, True):
            result = task.apply_async(["a"], countdown=600)
            lab.wait(lambda states: states.waits_for_time, skip=False)
            with outage("broker", loses_data=loses_data):
                assert not server.answers()
            assert len(timeline(result).problems) == loses_data
            assert result.state == ("PENDING" if loses_data else "SUCCESS")
        assert task.delay("b").get() == "b"


PLAIN = """
import os, redis
from celery import Celery
app = Celery("plain", broker=os.environ["BROKER"], backend=os.environ["BACKEND"])
app.conf.result_backend_always_retry = bool(os.environ["FOR_EVER"])

@app.task(name="fetch")
def fetch(url):
    print("waiting", flush=True)
    while not os.path.exists("release"):
        pass
    return url
"""


@pytest.mark.parametrize(
    ("role", "settings"),
    [("backend", {}), pytest.param("backend", FOR_EVER, marks=RETRIES_WRITES), ("broker", {})],
)
def test_the_lab_ends_as_a_plain_worker_does(role, settings, tmp_path):
    """With the backend down as a task ends, or the broker down while a countdown is held."""
    countdown = 600 if role == "broker" else None
    app, task = project(**settings)
    with real_worker(app, pool="prefork") as lab:
        result = task.apply_async(["a"], countdown=countdown) if countdown else held(task)
        lab.wait(lambda states: states.deliveries and states.is_idle, skip=False)
        with outage(role):
            site.release("a")
        lab.wait(lambda states: states.is_idle, skip=False)
        in_the_lab = result.state, bool(lab.workers.problem())

    (tmp_path / "plain.py").write_text(PLAIN)
    log = tmp_path / "log"
    with closing(OwnRedis("//:pw@")) as broker, closing(OwnRedis("//:pw@")) as backend:
        broker.resume(True)
        backend.resume(True)
        variables = {"BROKER": broker.url, "BACKEND": backend.url, "FOR_EVER": "1" * len(settings)}
        command = [sys.executable, "-m", "celery", "-A", "plain", "worker", "-c1", "-lINFO"]
        options = {"cwd": tmp_path, "env": os.environ | variables, "start_new_session": True}
        with subprocess.Popen([*command, "--without-mingle", f"--logfile={log}"], **options) as run:

            def logged(*words):
                wait_for(lambda: log.exists() and any(each in log.read_text() for each in words))

            try:
                with Celery(broker=broker.url, set_as_current=False) as caller:
                    task_id = caller.send_task("fetch", ["a"], countdown=countdown).id
                logged("received" if countdown else "waiting")
                (server := broker if countdown else backend).stop()
                (tmp_path / "release").touch()
                logged(
                    "Unrecoverable",
                    "Cannot connect",
                    "Failed operation",
                    "Pool callback",
                )
                server.resume(False)
                if settings:
                    logged("succeeded")
                stored = redis.Redis.from_url(backend.url).exists(f"celery-task-meta-{task_id}")
                died = "Unrecoverable" in log.read_text()
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(run.pid, signal.SIGKILL)
    assert in_the_lab == ("SUCCESS" if stored else "PENDING", died)
