"""The interface that each kind of server implements, in a folder of its own."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from retrylab.servers.keyspace import Keyspace


class Server(ABC):
    """One namespace's part of a server, such as its databases or its virtual hosts."""

    name: ClassVar[str]  # as in `real_worker(app, broker=…)`
    title: ClassVar[str]

    def __init__(self, keys: Keyspace) -> None:
        self._keys = keys

    @abstractmethod
    def start(self) -> None:
        """Make sure that the server is running."""

    @abstractmethod
    def problem(self) -> str | None:
        """Return why the server, once started, cannot be used, with the remedy."""

    @abstractmethod
    def free(self) -> None:
        """Delete all that the namespace has on the server."""

    def close(self) -> None:  # noqa: B027 (most servers need nothing)
        """Release what this process holds for the namespace."""

    def stores_results_of(self, backend: Any) -> bool:
        """Say whether a result backend keeps its results on this server."""
        return False


class Broker(Server):
    """A server that also carries messages."""

    schemes: ClassVar[tuple[str, ...]]  # how the URLs that it stands in for begin
    transport: ClassVar[str]  # kombu's name for it
    has_visibility_timeout: ClassVar[bool] = False

    @abstractmethod
    def url_for(self, url: str) -> str:
        """Return the lab's URL that stands in for a user's. One of the lab's stays as it is."""

    @abstractmethod
    def reset_login(self, connection: Any) -> None:
        """Remove from a kombu connection the settings that only the user's server needs."""

    @abstractmethod
    def may_deliver_from(self, broker: str) -> bool:
        """Say whether `broker` is a part of this server that may yet give a worker a message."""

    @abstractmethod
    def discard_messages(self) -> None:
        """Empty the queues, so that no old message reaches new code. Results stay."""

    @abstractmethod
    def socket_of(self, consumer: Any) -> Any:
        """Return the socket on which a worker receives its messages."""

    def stop_reading(self, consumer: Any) -> None:
        """End a worker's blocking read, so that it notices a new queue or a shutdown."""
