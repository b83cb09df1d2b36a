"""Turn the loss of a part of the lab into an error that gives the remedy."""

import contextlib
from collections.abc import Iterator

import redis

from retrylab.errors import LabError
from retrylab.servers.client import REDIS_IS_FULL
from retrylab.servers.redis.private import configured_url
from retrylab.servers.sink import namespace_or_none


def with_remedy(cause: str) -> str:
    """Add how to start the lab again."""
    if (namespace := namespace_or_none()) and not namespace.settings.runs_cells:
        return f"{cause}: enter `real_worker` again."
    restart = "restart the lab's containers if they are down, then " if configured_url() else ""
    return f"{cause}: {restart}run the cell that starts the worker again."


@contextlib.contextmanager
def explaining_lost_redis() -> Iterator[None]:
    try:
        yield
    except (redis.ConnectionError, redis.TimeoutError):
        raise LabError(with_remedy("The lab's Redis is not answering")) from None
    except redis.OutOfMemoryError:
        raise LabError(REDIS_IS_FULL) from None
