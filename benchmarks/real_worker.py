"""`real_worker` against Celery's own pytest plugin, and against a plain worker on many tasks."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from retrylab.servers.redis.private import PrivateRedis

RUNS = 3
MANY = 300
TASKS = """\
import os
import pytest
from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])

@app.task(bind=True, max_retries=5)
def flaky(self, countdown):
    if self.request.retries < 5:
        raise self.retry(countdown=countdown)
    return self.request.retries + 1
"""
OURS = f"""{TASKS}
from retrylab import real_worker

@pytest.mark.parametrize("number", range(20))
def test(number):
    with real_worker(app):
        assert flaky.delay(180).get(timeout=30) == 6
"""
CELERYS = f"""{TASKS}
@pytest.fixture
def celery_config():
    return dict(broker_url=os.environ["REDIS_URL"], result_backend=os.environ["REDIS_URL"])

@pytest.mark.parametrize("number", range(20))
def test(number, celery_app, celery_worker):
    assert celery_app.tasks[flaky.name].delay(0).get(timeout=30) == 6
"""

JITTERED = """\
import os, sys, time
from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])

@app.task(
    bind=True, name="fetch", autoretry_for=[OSError], max_retries=4,
    retry_backoff=int(os.environ["BACKOFF"]), default_retry_delay=0,
)
def fetch(self):
    if self.request.retries < 4:
        raise OSError("try again")
    return "done"

def timed(count, wait):
    fetch.delay().get(timeout=60)  # the worker is up
    start = time.perf_counter()
    results = [fetch.delay() for _ in range(count)]
    wait(results)
    print(time.perf_counter() - start)
    assert [result.get(timeout=60) for result in results] == ["done"] * count

def plain(count):
    timed(count, lambda results: [result.get(timeout=600) for result in results])

def ours(count):
    from retrylab import real_worker, timeline

    def draw(results):
        story = timeline(*results, wait=3600)
        assert (story.attempts, story.problems) == (5 * count, [])

    with real_worker(app):
        timed(count, draw)
"""


def seconds_for_many(count: int, redis_url: str, plain: bool = False) -> float:
    """From the first send until the last result, and for `real_worker` until its timeline."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as undo:
        Path(folder, "jittered.py").write_text(JITTERED)
        variables = {"REDIS_URL": redis_url, "BACKOFF": "0" if plain else "60"}
        where = {"cwd": folder, "env": os.environ | variables}
        if plain:
            celery = [sys.executable, "-Wignore", "-m", "celery", "--quiet", "--app=jittered"]
            worker = subprocess.Popen([*celery, "worker", "--pool=solo"], **where)
            undo.enter_context(worker)
            undo.callback(worker.kill)
        call = f"import jittered; jittered.{'plain' if plain else 'ours'}({count})"
        return float(subprocess.check_output([sys.executable, "-c", call], **where))


def seconds(tests: str, redis_url: str, *options: str) -> float:
    """The whole pytest process. Ours starts its Redis in that time, and Celery's is given one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_retries.py").write_text(tests)
        variables = {"REDIS_URL": redis_url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "pytest", *options],
            cwd=folder,
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return time.perf_counter() - start


def main() -> None:
    servers = PrivateRedis()
    try:
        url = f"{servers.start()}/0"
        runs = [
            (seconds(OURS, url), seconds(CELERYS, url, "-p", "celery.contrib.pytest"))
            for _ in range(RUNS)
        ]
        many = [
            (seconds_for_many(MANY, url), seconds_for_many(MANY, url, plain=True))
            for _ in range(RUNS)
        ]
        tenfold = seconds_for_many(10 * MANY, url)
    finally:
        servers.stop()
    ours, celerys = map(statistics.median, zip(*runs, strict=True))
    print(f"Twenty tests of five retries each, median of {RUNS}:")
    print(f"  real_worker, countdown=180: {ours:.1f} s")
    print(f"  celery_worker, countdown=0: {celerys:.1f} s")
    print(f"  {ours / celerys:.2f} of the time (target: at most 0.33)")
    ours, plain = map(statistics.median, zip(*many, strict=True))
    print(f"{MANY} tasks of four retries each, median of {RUNS}:")
    print(f"  real_worker, with a jittered backoff from 60 s: {ours:.1f} s")
    print(f"  a plain worker, with no delays: {plain:.1f} s")
    print(f"  {ours / plain:.1f} times as long (target: at most 4)")
    print(f"{10 * MANY:,} such tasks on real_worker: {tenfold:.1f} s")
    print(f"  {tenfold / ours:.1f} times as long as {MANY} (target: at most 12)")


if __name__ == "__main__":
    main()
