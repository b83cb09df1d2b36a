"""An amqp:// address gets a real RabbitMQ, which is private, and ends with the lab."""

import ast
import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from _jupyter import wait_for
from cells import ADD, CALL_ADD, rows

CELL = """\
%%worker --skip-delays --hostname old
from celery import Celery
from retrylab.crawler import site

app = Celery(broker="amqps://me:secret@rabbit.example.com/shop", backend="redis://")

@app.task
def add(x, y):
    return x + y

@app.task(acks_late=True)
def late(url):
    return site.get(url).url
"""
HOLD = "site.script('a', 'hold', 'ok'); result = late.delay('a'); site.wait_until_held('a')\n"
IMPATIENT = """\
from kombu import Queue
app.conf.task_queues = [Queue("celery", queue_arguments={"x-consumer-timeout": 300})]
"""
HOSTS = "current_namespace().servers['rabbitmq']"
SERVER = f"from retrylab.servers.sink import current_namespace; {HOSTS}.admin()"


@pytest.fixture
def lab(notebook):
    notebook.run("from retrylab import crash_test, real_worker, workers")
    notebook.run(CELL)
    return notebook


def erlang_of(kernel):
    children = psutil.Process(kernel.manager.provisioner.pid).children(recursive=True)
    return [child for child in children if child.name() in ("beam.smp", "epmd")]


def test_it_is_not_started_for_redis(notebook):
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"
    assert erlang_of(notebook) == []


def test_the_settings_stay_and_it_listens_on_loopback_with_a_secret_password(lab):
    assert lab.run(CALL_ADD) == "5"
    assert "rabbit.example.com" in lab.run("app.conf.broker_url")
    assert lab.run("app.connection().connect().server_properties['product']") == "'RabbitMQ'"
    password = urlsplit(ast.literal_eval(lab.run(f"{SERVER}.url"))).password
    assert len(password) == 32
    assert password not in lab.run("app.connection(), timeline()")
    listening = [
        connection.laddr.ip
        for process in erlang_of(lab)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(listening) >= 4
    assert set(listening) <= {"127.0.0.1", "::1"}
    assert not [each for each in erlang_of(lab) if password in " ".join(each.cmdline())]


def test_a_fresh_worker_gets_no_old_message(lab):
    lab.run("workers.stop(); site.script('a', 'ok'); late.delay('a')")
    lab.run(CELL)
    assert lab.run(f"{CALL_ADD}, site.requests('a')") == "(5, 0)"


def test_a_fresh_worker_can_change_the_type_of_an_exchange(lab):
    lab.run(CELL + "app.conf.task_default_exchange_type = 'topic'")
    assert lab.run(CALL_ADD) == "5"
    lab.run(CELL)
    assert lab.run(CALL_ADD) == "5"


def test_a_killed_workers_message_goes_to_another_at_once(lab):
    story = lab.run(
        HOLD + "workers.start('new'); workers.signal('SIGKILL', 'old'); timeline(result)"
    )
    assert rows(story)[3:9] == [
        "new starts",
        "SIGKILL to old",
        "old is killed by SIGKILL",
        "attempt 1 ends with its worker, unacknowledged",
        "the connection has closed: late, attempt 1 is put back",
        "late, attempt 1 again (delivery 2)",
    ]
    assert "skip" not in story


def test_a_lost_connection_runs_a_task_twice(lab):
    story = lab.run(HOLD + "workers.disconnect(); site.release('a'); timeline(result)")
    assert "can no longer acknowledge the message" in rows(story)
    assert "late, attempt 1 outlasted its worker's connection, and ran 2 times." in story


def test_a_worker_waits_for_the_control_queue_of_a_connection_that_is_closing(lab):
    lab.run(
        "import threading; stale = app.connection()\n"
        "stale.channel().queue_declare('celery@new.celery.pidbox', exclusive=True)\n"
        "threading.Timer(3, stale.close).start()\n"
        "workers.start('new')"
    )
    assert lab.run("[*app.control.ping(['celery@new'], timeout=30)[0]]") == "['celery@new']"


@pytest.mark.parametrize(("countdown", "is_a_problem"), [(1700, False), (1900, True), (9000, True)])
def test_a_skip_past_the_consumer_timeout_is_a_problem(lab, countdown, is_a_problem):
    story = lab.run(f"timeline(add.apply_async((2, 3), countdown={countdown}))")
    assert "attempts:         1" in story
    assert ("consumer_timeout of 1,800 s" in story) == is_a_problem


def test_a_real_wait_past_it_stops_the_worker_and_keeps_the_message(lab):
    lab.run(CELL.replace("--skip-delays", "") + IMPATIENT)
    *_, put_back, died, left = rows(lab.run("timeline(add.apply_async((2, 3), countdown=9))"))
    assert put_back == "consumer timeout: add, attempt 1 is put back"
    assert died.startswith("the worker dies of PreconditionFailed: PRECONDITION_FAILED - delivery")
    assert "more characters" not in died
    assert left == "add, attempt 1 is on the queue 'celery', which no worker reads"


ROUTES = """\
from kombu import Exchange, Queue
app.conf.task_queues = [Queue("celery"), Queue("eu", Exchange("shops", "topic"), "eu.*")]
"""


@pytest.mark.parametrize(
    "sending",
    [
        "result = add.apply_async((2, 3), exchange='shops', routing_key='us.east')",
        "workers.stop(); result = add.apply_async((2, 3), expiration=0); workers.start('new')",
    ],
)
def test_a_message_that_it_drops_is_not_waited_for(lab, sending):
    lab.run(CELL + ROUTES)
    story = lab.run(f"{sending}; timeline(result)")
    assert rows(story)[-1].startswith("add, attempt 1 is on no queue that a worker reads")
    assert "cut short" not in story


def test_a_message_that_a_queue_will_pass_on_is_waited_for(lab):
    lab.run(CELL + ROUTES)
    story = lab.run(
        "onwards = {'x-message-ttl': 2500, 'x-dead-letter-exchange': 'shops'}\n"
        "later = Queue('later', Exchange('later', 'topic'), '#', queue_arguments=onwards)\n"
        "route = dict(exchange='later', routing_key='eu.west', declare=[later])\n"
        "timeline(add.apply_async((2, 3), **route))"
    )
    assert "backend says:     SUCCESS 5" in story


def test_a_crash_test_runs_on_it(lab):
    lab.run(
        CELL.replace("--skip-delays", "--concurrency 2")
        + "@app.task(acks_late=True, reject_on_worker_lost=True)\n"
        "def bill():\n    redis_client.incr('bills')"
    )
    lab.run(
        "def once():\n    redis_client.delete('bills'); bill.delay().get(timeout=30)\n"
        "    assert redis_client.get('bills') == '1'"
    )
    lab.run("report = crash_test(once, ['kill', 'kill-worker', 'duplicate'])")
    assert lab.run("print([(f.fault, f.step.is_last) for f in report.failures])").strip() == (
        "[('duplicate', False), ('kill', True), ('kill-worker', True), ('duplicate', True)]"
    )


@pytest.mark.parametrize("pool", ["solo", "prefork"])
def test_real_worker_takes_it_only_when_asked(lab, pool):
    ask = (
        "project = Celery(broker='amqp://localhost:1//', backend='rpc://')\n"
        "@project.task(shared=False)\ndef neg(x):\n    return -x\n"
        f"with real_worker(project, pool={pool!r}{{}}):\n"
        "    result = neg.apply_async([1], countdown=2000)\n"
        "    print(result.get(timeout=30), project.connection().transport.driver_type)\n"
        "    print(timeline(result))"
    )
    on_rabbitmq, on_redis = lab.run(ask.format(", broker='rabbitmq'")), lab.run(ask.format(""))
    assert on_rabbitmq.startswith("-1 amqp")
    assert on_redis.startswith("-1 redis")
    assert "consumer_timeout" in on_rabbitmq
    assert "consumer_timeout" in on_redis
    assert "this ran on" not in on_rabbitmq


def test_where_it_cannot_be_had_one_sentence_gives_the_remedy(open_notebook, tmp_path):
    (tmp_path / "cache").write_text("A file, where a folder is needed")
    path = [each for each in os.get_exec_path() if not Path(each, "rabbitmq-server").exists()]
    kernel = open_notebook(PATH=os.pathsep.join(path))
    kernel.run(f"import os; os.environ['XDG_CACHE_HOME'] = {str(tmp_path / 'cache')!r}")
    error = kernel.error(CELL)
    assert error.startswith("There is no RabbitMQ 3.12 to 4.2 on PATH")
    assert error.endswith("or run the course with `make learn-docker`.")
    kernel.run(ADD)
    assert kernel.run(CALL_ADD) == "5"


def test_no_worker_joins_those_that_have_lost_it(lab):
    """Killing it would cost a second start, so the namespace is pointed at a closed port."""
    lab.run(
        f"{SERVER}; from retrylab.servers.rabbitmq.admin import RabbitMQ\n"
        "import socket; closed = socket.socket(); closed.bind(('127.0.0.1', 0))\n"
        "port = closed.getsockname()[1]\n"
        f"{HOSTS}"
        ".use(RabbitMQ(f'amqp://lab:gone@127.0.0.1:{port}?admin={port}'))"
    )
    assert lab.error("workers.start('new')").endswith("call `workers.reset()`.")
    lab.run("workers.reset()")
    assert lab.run(CALL_ADD) == "5"


def test_it_ends_with_a_kernel_that_is_killed(lab):
    """The last of this module, whose kernel it takes."""
    beam, epmd = sorted(erlang_of(lab), key=lambda process: process.name())
    folder = Path(beam.environ()["HOME"])
    assert folder.exists()
    os.kill(lab.manager.provisioner.pid, signal.SIGKILL)

    def is_gone(process):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE

    wait_for(lambda: is_gone(beam) and is_gone(epmd) and not folder.exists())
