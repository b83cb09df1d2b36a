"""Kill the process that is running a task, as the site's "kill" and a crash test do."""

import os
import signal
import uuid

import billiard

from retrylab.lab.lease import Lease

PATIENCE_SECONDS = 5  # a main process that is shutting down answers nothing


def kill_this_process(lease: Lease) -> None:
    if billiard.current_process().daemon:  # a child in a prefork pool
        _wait_until_known_to_run(lease)
    os.kill(os.getpid(), signal.SIGKILL)


def _wait_until_known_to_run(lease: Lease) -> None:
    """If Celery 5.2 found its child dead first, it would hand the task to another."""
    reply = lease.key("reply", uuid.uuid4().hex)
    lease.order("answer", to=lease.worker, reply=reply)
    for _ in range(PATIENCE_SECONDS):
        if lease.redis.blpop(reply, 1):
            return
