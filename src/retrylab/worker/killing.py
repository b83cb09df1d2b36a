"""Kill the process that is running a task, as the site's "kill" and a crash test do."""

import os
import signal
import uuid

import billiard

from retrylab.servers.namespace import Namespace

PATIENCE_SECONDS = 5  # a main process that is shutting down answers nothing


def kill_this_process(namespace: Namespace) -> None:
    if billiard.current_process().daemon:  # a child in a prefork pool
        _wait_until_known_to_run(namespace)
    os.kill(os.getpid(), signal.SIGKILL)


def _wait_until_known_to_run(namespace: Namespace) -> None:
    """If Celery 5.2 found its child dead first, it would hand the task to another."""
    reply = namespace.key("reply", uuid.uuid4().hex)
    namespace.order("answer", to=namespace.worker, reply=reply)
    for _ in range(PATIENCE_SECONDS):
        if namespace.redis.blpop(reply, 1):
            return
