"""Find out that a message is not going to arrive. No broker says so when it drops one."""

import uuid
from collections.abc import Collection

from retrylab.servers.namespace import Namespace

ANSWER_SECONDS = 1


def nothing_is_on_its_way(namespace: Namespace, brokers: Collection[str], workers: int) -> bool:
    """These databases or virtual hosts have no message to give, and no worker has one unread."""

    def are_empty() -> bool:
        return not any(map(namespace.has_messages_in, brokers))

    def answer() -> bool:
        return _all_answer(namespace, workers)

    # Follow a message's way, so that it cannot slip behind the search: a worker has yet to put it
    # back, the broker has it, a worker has yet to read it. Only a second answer proves a whole
    # turn of the worker's loop. RabbitMQ confirms no requeue, so the broker is asked again.
    return answer() and are_empty() and answer() and answer() and are_empty()


def _all_answer(namespace: Namespace, workers: int) -> bool:
    reply = namespace.key("reply", uuid.uuid4().hex)
    namespace.order("answer", reply=reply)
    return all(namespace.redis.blpop(reply, ANSWER_SECONDS) for _ in range(workers))
