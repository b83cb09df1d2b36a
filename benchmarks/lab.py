"""How fast a %%worker cell gives its first result, and how much memory the lab holds."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from celery import Celery
from IPython.core.interactiveshell import InteractiveShell

from retrylab.cells.local_servers import LocalServers

TASK = "@app.task(name='add')\ndef add(x, y):\n    return x + y\n"
RUNS = 9
RERUNS = 200


def with_the_lab(shell: InteractiveShell, options: str = "") -> float:
    start = time.perf_counter()
    shell.run_cell(f"%%worker {options}\n{TASK}").raise_error()
    shell.run_cell("assert add.delay(2, 3).get(timeout=30) == 5").raise_error()
    return time.perf_counter() - start


def with_celery_worker(url: str, folder: Path) -> float:
    """A default `celery worker`, on a Redis that is already up and a caller already imported."""
    command = [sys.executable, "-m", "celery", "-A", "tasks", "worker"]
    environment = os.environ | {"CELERY_BROKER_URL": url, "CELERY_RESULT_BACKEND": url}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with Celery(broker=url, backend=url) as app:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=environment, **quiet) as worker:
            assert app.send_task("add", (2, 3)).get(timeout=30) == 5
            seconds = time.perf_counter() - start
            worker.terminate()
    return seconds


def plain_worker_seconds() -> float:
    lab = LocalServers()
    try:
        url = f"{lab.start()}/1"
        with tempfile.TemporaryDirectory() as name:
            Path(name, "tasks.py").write_text(f"from celery import Celery\napp = Celery()\n{TASK}")
            return statistics.median(with_celery_worker(url, Path(name)) for _ in range(RUNS))
    finally:
        lab.stop()


def lab_megabytes() -> str:
    """RSS counts the pages that forked processes share once for each of them. PSS does not."""
    memory = [child.memory_full_info() for child in psutil.Process().children(recursive=True)]
    rss = sum(each.rss for each in memory) / 1e6
    pss = sum(getattr(each, "pss", each.uss) for each in memory) / 1e6
    return f"{pss:.0f} MB PSS, {rss:.0f} MB RSS, in {len(memory)} processes"


def main() -> None:
    plain = plain_worker_seconds()  # first: once the lab is loaded, it takes over every app
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "retrylab")
    ours = statistics.median(with_the_lab(shell) for _ in range(RUNS))
    print(f"Start to first result, median of {RUNS}:")
    print(f"  celery worker {plain:.3f} s, %%worker {ours:.3f} s")
    print(f"  {plain / ours:.1f} times faster (target: at least 10)")

    print("Redis, the runner and a worker at concurrency 2 (target: at most 250 MB, and flat):")
    for run in range(1, RERUNS + 1):
        with_the_lab(shell, "--concurrency 2")
        if run in (1, RERUNS // 2, RERUNS):
            print(f"  after {run:3} runs of the cell: {lab_megabytes()}")


if __name__ == "__main__":
    main()
