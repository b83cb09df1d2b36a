"""Twenty retry tests on `real_worker`, against the same twenty on Celery's own pytest plugin."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from retrylab.servers.redis.private import PrivateRedis

RUNS = 3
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
    finally:
        servers.stop()
    ours, celerys = map(statistics.median, zip(*runs, strict=True))
    print(f"Twenty tests of five retries each, median of {RUNS}:")
    print(f"  real_worker, countdown=180: {ours:.1f} s")
    print(f"  celery_worker, countdown=0: {celerys:.1f} s")
    print(f"  {ours / celerys:.2f} of the time (target: at most 0.33)")


if __name__ == "__main__":
    main()
