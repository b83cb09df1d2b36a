"""Servers that can be killed, and started again on the same port with their data."""

import json
import os
import secrets
import shutil
from collections import Counter, deque
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import amqp
import redis

from retrylab.servers.postgres.private import PrivatePostgres
from retrylab.servers.process import Process, free_ports
from retrylab.servers.rabbitmq.private import PrivateRabbitMQ
from retrylab.servers.redis.private import find_redis

ON_RABBITMQ = ("classic", "quorum")
ON_POSTGRES = ("django-db", "sqlalchemy")


@contextmanager
def server_for(stack):
    """Start the server that a stack needs besides Redis, if any."""
    if stack == "redis":
        yield None
        return
    with closing(RabbitServer() if stack in ON_RABBITMQ else PrivatePostgres()) as server:
        server.start()
        yield server


class RedisServer:
    def __init__(self, folder):
        self._folder = folder / "redis"
        self._folder.mkdir()
        [port], password = free_ports(1), secrets.token_hex(16)
        self.url = f"redis://:{password}@127.0.0.1:{port}"
        self.client = redis.Redis.from_url(self.url, socket_timeout=60)
        self._settings = (
            f'bind 127.0.0.1\nport {port}\nrequirepass {password}\ndir "{self._folder}"\nsave ""\n'
            "appendonly yes\nappendfsync no\nauto-aof-rewrite-percentage 0\n"
        )

    def start(self, empty=False):
        if empty:
            shutil.rmtree(self._folder)
            self._folder.mkdir()
        self._process = Process([find_redis(), "-"], os.environ | {"LC_ALL": "C"}, self._settings)
        self._process.wait_until(self.client.ping, "Redis")

    def kill(self):
        self._process.stop()

    close = kill

    def dropped_in_handover(self):
        """Return the ids of tasks whose message left the queue and never reached `unacked`."""
        queue, taken = deque(), Counter()
        for name, key, *values in (each for each in self._writes() if len(each) > 1):
            if (name, key) == (b"LPUSH", b"celery"):
                queue.extendleft(values)
            elif (name, key) == (b"RPUSH", b"celery"):
                queue.extend(values)
            elif (name, key) == (b"RPOP", b"celery"):
                taken[json.loads(queue.pop())["headers"]["id"]] += 1
            elif (name, key) == (b"HSET", b"unacked"):
                task_id = json.loads(values[1])[0]["headers"]["id"]
                taken[task_id] = max(0, taken[task_id] - 1)
        return set(+taken)

    def _writes(self):
        """Yield each command in the append-only file."""
        [path] = self._folder.rglob("*.aof")
        with path.open("rb") as file:
            while header := file.readline():
                words = range(int(header[1:]))
                yield [file.read(int(file.readline()[1:]) + 2)[:-2] for _ in words]


class RabbitServer(PrivateRabbitMQ):
    def start(self):
        return self.resume() if self.server else super().start()

    def kill(self):
        self._node.stop()

    def close(self):
        self.stop()

    def count(self, virtual_host, queues):
        """Return how many messages are ready in these queues, and how many consumers they have."""
        messages = consumers = 0
        url = urlsplit(self.server.url)
        login = f"{url.hostname}:{url.port}", url.username, url.password
        with amqp.Connection(*login, virtual_host=virtual_host) as connection:
            channel = connection.channel()
            for queue in queues:
                _, ready, readers = channel.queue_declare(queue, passive=True)
                messages, consumers = messages + ready, consumers + readers
        return messages, consumers
