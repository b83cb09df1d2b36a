"""The `tasks.py` and the commands that the first lesson prints work as they stand.

Only their addresses are changed: Redis and the page are both servers that this test starts.
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from lessons import ROOT, Notebook

from retrylab.cells.local_servers import LocalServers
from retrylab.web import serving

PAGE = b"<p>A real page.</p>"
SECONDS = 60


@pytest.fixture
def redis_url():
    lab = LocalServers()
    try:
        yield lab.start()
    finally:
        lab.stop()


@pytest.fixture
def page_url():
    def site(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/html")])
        return [PAGE]

    with serving(site, threads=1) as server:
        yield f"http://127.0.0.1:{server.port}/"


def blocks(language):
    prose = "\n".join(
        cell.source for cell in Notebook(ROOT / "notebooks/01-first-result.ipynb").cells
    )
    section = prose.partition("## The same, outside the lab")[2].partition("\n## ")[0]
    return re.findall(f"```{language}\n(.*?)```", section, re.DOTALL)


def readdressed(text, printed, ours):
    addresses = re.findall(r"\w+://[^'\"\s]+", text)
    assert addresses, "the lesson's text has changed shape"
    assert all(address.startswith(printed) for address in addresses), addresses
    return text.replace(printed, ours)


def environment():
    """This interpreter's commands, and no variable that would send them somewhere else."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("CELERY_") and not name.lower().endswith("_proxy")
    }
    return kept | {"PATH": str(Path(sys.executable).parent) + os.pathsep + kept["PATH"]}


@contextlib.contextmanager
def running(command, folder, log):
    with log.open("w") as output:
        process = subprocess.Popen(
            shlex.split(command),
            cwd=folder,
            env=environment(),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(text, log, worker):
    deadline = time.monotonic() + SECONDS
    while text not in log.read_text():
        assert worker.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)


def test_the_worker_and_the_caller_of_first_result(redis_url, page_url, tmp_path):
    [tasks], [start_worker, call] = blocks("python"), blocks("sh")
    (tmp_path / "tasks.py").write_text(readdressed(tasks, "redis://localhost:6379", redis_url))
    call = readdressed(call, "https://example.com/", page_url)
    log = tmp_path / "worker.log"

    with running(start_worker, tmp_path, log) as worker:
        wait_for(" ready.", log, worker)
        printed = subprocess.check_output(
            shlex.split(call), cwd=tmp_path, env=environment(), text=True, timeout=SECONDS
        )
        assert printed == f"{len(PAGE)}\n"
        wait_for("] received", log, worker)
        wait_for("] succeeded", log, worker)
