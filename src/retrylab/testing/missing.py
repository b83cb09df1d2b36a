"""Find out that a message is not going to arrive. No broker says so when it drops one."""

from collections.abc import Collection

from retrylab.servers.namespace import Namespace

ANSWER_SECONDS = 1


def nothing_is_on_its_way(namespace: Namespace, brokers: Collection[str], workers: int) -> bool:
    """Say whether these databases or virtual hosts are empty, and no worker has one unread."""

    def are_empty() -> bool:
        servers = namespace.brokers.values()
        return not any(server.may_deliver_from(each) for server in servers for each in brokers)

    def answer() -> bool:
        return namespace.ask_workers("answer", ANSWER_SECONDS, replies=workers)

    # Follow a message's way, so that it cannot slip behind the search: a worker has yet to put it
    # back, the broker has it, a worker has yet to read it. Only a second answer proves a whole
    # turn of the worker's loop. RabbitMQ confirms no requeue, so the broker is asked again.
    return answer() and are_empty() and answer() and answer() and are_empty()
