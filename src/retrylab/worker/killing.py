"""Kill the process that is running a task, as the site's "kill" and a crash test do."""

import os
import signal

import billiard

from retrylab.servers.namespace import Namespace

PATIENCE_SECONDS = 5  # a main process that is shutting down answers nothing


def kill_this_process(namespace: Namespace) -> None:
    if billiard.current_process().daemon:  # a child in a prefork pool
        # If Celery 5.2 found its child dead before it knew that the task had started, it would
        # hand the task to another.
        namespace.ask_workers("answer", PATIENCE_SECONDS, to=namespace.worker)
    os.kill(os.getpid(), signal.SIGKILL)


def let_the_worker_catch_up(namespace: Namespace) -> None:
    """Wait until the main process has acknowledged this task, if it does so as a task starts."""
    for _ in range(2):  # it learns of the start in one turn of its loop, and acts in the next
        namespace.ask_workers("answer", PATIENCE_SECONDS, to=namespace.worker)
