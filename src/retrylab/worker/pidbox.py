"""Wait for RabbitMQ to free the control queue of a connection that has just closed.

From Celery 5.7 that queue is exclusive, and a worker that finds it locked exits. One that comes
back as fast as the lab's do can be there before RabbitMQ has noticed that it left.
"""

from typing import Any

from amqp.exceptions import ResourceLocked

from retrylab.record.patching import Function
from retrylab.record.real_time import RealTime

PATIENCE_SECONDS = 15


def start_when_free(original: Function, pidbox: Any, consumer: Any) -> Any:
    deadline = RealTime.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return original(pidbox, consumer)
        except ResourceLocked:
            if RealTime.monotonic() > deadline:
                raise
            RealTime.sleep(0.05)
