"""Run cases on `celery worker` as it comes, against a Redis of the test's own."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import redis

from retrylab.servers.process import free_ports
from retrylab.servers.redis.private import find_redis


@contextlib.contextmanager
def _running(command, **options):
    with subprocess.Popen(
        command, stderr=subprocess.STDOUT, text=True, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def redis_server(folder):
    """Gives its address, without a database."""
    [port] = free_ports(1)
    command = [find_redis(), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with _running(command, cwd=folder, stdout=subprocess.PIPE) as server:
        said = ""
        while "Ready to accept connections" not in said:
            line = server.stdout.readline()
            assert line, f"redis-server stopped:\n{said}"
            said += line
        yield f"redis://127.0.0.1:{port}"


@contextlib.contextmanager
def plain_worker(project, backend, pool):
    """One worker for all of the project's cases on this backend and pool. Gives their runner."""
    cases = [case for case in project.cases if (case.backend, case.pool) == (backend, pool)]
    modules = ",".join(["plain_ledger", *(case.module for case in cases)])
    command = [sys.executable, "-m", "celery", "--app", project.app_module(backend), "worker"]
    command += ["--include", modules, "--loglevel", "INFO", *cases[0].worker_options]
    log = project.folder / f"{backend}-{pool}.log"
    place = {"cwd": project.folder, "env": project.environment()}

    def run(case):
        caller = subprocess.run(
            [sys.executable, "-m", "plain_caller", case.module],
            capture_output=True,
            text=True,
            timeout=180,
            **place,
        )
        assert caller.returncode == 0, f"{project.cell(case)}\n{caller.stderr}\n{log.read_text()}"
        return json.loads(caller.stdout)

    with redis.Redis.from_url(project.redis_url) as client:
        client.flushall()  # in case the last worker left a message that this one cannot run
    # Nothing waits for it to start: the first message does that, in the queue.
    with log.open("w") as output, _running(command, stdout=output, **place):
        yield run
