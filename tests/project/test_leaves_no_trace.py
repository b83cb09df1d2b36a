"""The project's own servers are never dialled, and its process is left as it was."""

import select
import socket

import psutil
import pytest
import redis
from projects import SPAWN, passes, write

from retrylab.servers.redis.private import PrivateRedis

APP = """\
import os, redis
from celery import Celery

app = Celery("tasks", broker=os.environ.get("BROKER"), backend=os.environ.get("BACKEND"))
cache = redis.Redis.from_url(os.environ.get("BACKEND") or os.environ["CELERY_RESULT_BACKEND"])

@app.task(bind=True)
def count(self):
    if cache.incr("count") < 2:
        raise self.retry()
    return self.request.retries
"""
SCRIPT = """\
import os
from retrylab import real_worker, timeline
from tasks import app, count

for _ in range(2):
    with real_worker(app, pool=os.environ.get("POOL")):
        result = count.delay()
        print(result.get(timeout=60), bool(app.control.ping(timeout=30, limit=1)))
        waiting = count.apply_async(countdown=60)
    print(result.state, waiting.state, timeline(result).delays)
"""
WORKERS = {"thread": {}, "forked": {"POOL": "prefork"}, "spawned": {"POOL": "prefork"} | SPAWN}


@pytest.mark.parametrize(
    ("worker", "scheme", "variables"),
    [
        *((worker, "redis", ("BROKER", "BACKEND")) for worker in WORKERS),
        ("thread", "amqp", ("BROKER", "BACKEND")),
        ("forked", "amqp", ("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND")),
        ("thread", "rediss", ("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND")),
    ],
)
def test_a_decoy_at_the_projects_address_hears_nothing(tmp_path, worker, scheme, variables):
    write(tmp_path, {"tasks.py": APP, "script.py": SCRIPT})
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        address = f"user:secret@127.0.0.1:{decoy.getsockname()[1]}"
        urls = f"{scheme}://{address}/0", f"redis://{address}/1"
        environment = dict(zip(variables, urls, strict=True)) | WORKERS[worker]
        printed = passes(tmp_path, "python -W error::UserWarning script.py", **environment)
        assert select.select([decoy], [], [], 0)[0] == []
    assert printed == "1 True\nSUCCESS PENDING [180]\n" * 2


BEFORE_AND_AFTER = """\
import asyncio, os, redis.asyncio
from retrylab import real_worker
from tasks import app, cache, count

single = redis.Redis.from_url(os.environ["BACKEND"], single_connection_client=True)
awaited = redis.asyncio.Redis.from_url(os.environ["BACKEND"])
run = asyncio.new_event_loop().run_until_complete

def whose():
    return {cache.get("whose"), single.get("whose"), run(awaited.get("whose"))}

cache.set("whose", "the project's")
count.delay()
assert whose() == {b"the project's"}
with real_worker(app):
    assert whose() == {None}
    count.delay().get(timeout=60)
assert whose() == {b"the project's"}
count.delay()
"""


def test_connections_that_were_open_go_to_the_lab_and_then_back(tmp_path):
    write(tmp_path, {"tasks.py": APP, "script.py": BEFORE_AND_AFTER})
    theirs = PrivateRedis()
    try:
        url = f"{theirs.start()}/0"
        passes(tmp_path, "python script.py", BROKER=url, BACKEND=url)
        write(tmp_path, {"eager.py": "from tasks import app, count\ncount.delay()"})
        passes(tmp_path, "retrylab trace -A eager tasks.count", BROKER=url, BACKEND=url)
        with redis.Redis.from_url(url) as client:
            assert (client.llen("celery"), client.get("count")) == (2, None)
    finally:
        theirs.stop()


OUTLIVED = """\
import contextlib, threading
from retrylab import real_worker
from tasks import app, cache, count

begun, released, refused = threading.Event(), threading.Lock(), []
released.acquire()

@app.task
def stuck():
    try:
        begun.set()
        released.acquire()
    finally:
        for reach in (cache.ping, count.delay):
            try:
                reach()
            except Exception as error:
                refused.append(str(error))

with contextlib.suppress(ZeroDivisionError), real_worker(app):
    stuck.delay()
    begun.wait()
    1 / 0
[worker] = [thread for thread in threading.enumerate() if thread.name == "real_worker"]
released.release()
worker.join()
assert refused == ["This task has outlived its `real_worker`."] * 2, refused
assert cache.connection_pool.connection_kwargs["db"] == 0 and "_retrylab_namespace" not in vars(app)
"""


def test_a_task_that_outlives_the_block_reaches_no_server(tmp_path):
    write(tmp_path, {"tasks.py": APP, "script.py": OUTLIVED})
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"redis://127.0.0.1:{decoy.getsockname()[1]}/0"
        passes(tmp_path, "python script.py", BROKER=url, BACKEND=url)
        assert select.select([decoy], [], [], 0)[0] == []


LOSES_REDIS = """\
import psutil, pytest, threading
from retrylab import real_worker
from tasks import app, count

with pytest.raises(ZeroDivisionError), real_worker(app):
    [server] = [child for child in psutil.Process().children() if "redis" in child.name()]
    server.kill()
    1 / 0
with real_worker(app):
    assert count.delay().get(timeout=60) == 1
for thread in threading.enumerate():
    if thread.name == "real_worker":
        thread.join()
"""


def test_a_lost_redis_hides_no_error_and_the_next_block_works(tmp_path):
    write(tmp_path, {"tasks.py": APP, "script.py": LOSES_REDIS})
    passes(
        tmp_path, "python script.py", BROKER="redis://localhost:1", BACKEND="redis://localhost:1"
    )


AS_IT_WAS = """\
import gc, logging, os, signal, sys, threading, types
import psutil
from celery import _state, signals
from kombu.asynchronous import get_event_loop
from retrylab import real_worker
from retrylab.testing.project_lab import project_lab
from tasks import app, count

def everything():
    owners = [o for o in gc.get_objects() if type(o) in (type, types.ModuleType)] + [sys.stdout]
    owners = [o for o in owners if "<locals>" not in repr(o)]  # each worker makes its own
    code = {(repr(o), id(o), k): v for o in owners for k, v in vars(o).items() if callable(v)}
    return code | {
        "receivers": [list(getattr(signals, name).receivers) for name in signals.__all__],
        "settings": dict(app.conf.changes),
        "apps": (_state.default_app, _state._tls.current_app, app in _state._apps),
        "joins": _state.task_join_will_block(),
        "loop": get_event_loop(),
        "logging": (logging.root.handlers[:], logging.getLogger("celery").level),
        "signals": [signal.getsignal(number) for number in (1, 2, 3, 10, 15)],
        "threads": threading.enumerate(),
        "environment": dict(os.environ),
        "children": psutil.Process().children(recursive=True),
    }

def use():
    with real_worker(app, pool=os.environ.get("POOL"), concurrency=int(os.environ["N"])):
        count.delay().get(timeout=60)

def open_files():
    # The last block stays readable, by as many connections as its threads happened to need.
    with project_lab():
        pass
    gc.collect()
    return psutil.Process().num_fds()

use()  # so that all that it imports is there, and Redis
before, files = everything(), open_files()
for _ in range(5):
    use()
gc.collect()
after = everything()
print([name for name in before.keys() & after.keys() if before[name] != after[name]])
print(open_files() - files <= 0)
print(*(child.pid for child in after["children"]))
"""


@pytest.mark.parametrize(
    "options", [{"N": "1"}, {"N": "2"}, {"N": "1", "POOL": "prefork"}], ids=str
)
def test_nothing_changes_or_piles_up_and_redis_ends_with_the_process(tmp_path, options):
    write(tmp_path, {"tasks.py": APP, "script.py": AS_IT_WAS})
    url = "redis://localhost:1/0"
    printed = passes(tmp_path, "python script.py", BROKER=url, BACKEND=url, **options)
    changed, no_more_files, children = printed.splitlines()
    assert (changed, no_more_files) == ("[]", "True")
    assert children
    assert not any(psutil.pid_exists(int(pid)) for pid in children.split())
