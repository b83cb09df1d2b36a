"""The lab's own keys and channels in Redis, under one prefix."""

from collections.abc import Callable
from json import dumps
from typing import Any

from retrylab.record.real_time import RealTime, new_id
from retrylab.servers.client import connect, write_anyway

_POLL_SECONDS = 0.25


class Keyspace:
    def __init__(self, url: str, id: str, worker: str = "") -> None:
        self.url = url
        self.id = id
        self.worker = worker  # in a worker's own process, its name
        self.redis = connect(url)
        self.down: list[str] = []  # the roles that an outage has stopped. Only the caller knows

    def key(self, *names: str) -> str:
        return ":".join(["retrylab", self.id, *names])

    def write(self, *command: str) -> None:
        """Run one command, even if Redis is full."""
        write_anyway(self.redis, list(command))

    def send_control(self, command: str, **details: Any) -> None:
        """Publish a control message to the workers. `worker/control.py` has the commands."""
        self.redis.publish(self.key("control"), dumps([command, details]))

    def request(
        self,
        send: Callable[[str], object],
        seconds: float,
        *,
        replies: int = 1,
        give_up: Callable[[], object] = bool,
    ) -> str | None:
        """Call `send` with a key to reply at, wait for so many replies, and return the last.

        Return None if they have not come after `seconds`, or as soon as `give_up` returns true.
        """
        key = self.key("reply", new_id())
        deadline = RealTime.monotonic() + seconds
        send(key)
        reply = ""
        while replies:
            if popped := self.redis.blpop(key, _POLL_SECONDS):
                reply, replies = popped[1], replies - 1
            # A process may reply as it ends, so look once more before giving up.
            elif (give_up() or RealTime.monotonic() > deadline) and not self.redis.exists(key):
                return None
        return reply

    def ask_workers(self, command: str, seconds: float, to: str = "", **waiting: Any) -> bool:
        """Send a control message to one worker or to all, and say whether it was answered."""

        def send(key: str) -> None:
            self.send_control(command, reply=key, to=to)

        return self.request(send, seconds, **waiting) is not None
