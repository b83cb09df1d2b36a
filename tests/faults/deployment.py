"""A copy of the model task on one stack, with its workers, its caller and links to its servers."""

import json
import os
import re
import secrets
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from faults.link import Link
from faults.servers import ON_POSTGRES, ON_RABBITMQ, RedisServer
from faults.workers import Workers

BOOK = Path(__file__).parents[2] / "book"
MODEL = (BOOK / "model_task.py").read_text()
PAGE = (BOOK / "production-settings.md").read_text()
[ORDERS] = re.findall(r"```python\n(# orders\.py\n.*?)```", PAGE, re.DOTALL)

SHORT_WAITS = ("LONGEST_WAIT = 600", "LONGEST_WAIT = 1")
DEADLINE = 600  # seconds. Only a run that is stuck waits this long
QUIET = 2  # seconds without a log line, after which it is worth checking whether a run is over

DJANGO_SETTINGS = """\
INSTALLED_APPS = ["django_celery_results"]
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "HOST": "127.0.0.1",
    "PORT": {0.port}, "USER": "{0.username}", "PASSWORD": "{0.password}",
}}}}
"""
_migrating = threading.Lock()  # deployments may share a database


class Refused(Exception):
    """A call raised in the caller's process."""


def edited(*edits):
    """Return the model's source, with the one occurrence of each old text replaced by its new."""
    source = MODEL
    for old, new in edits:
        assert source.count(old) == 1, f"the model has {old!r} {source.count(old)} times"
        source = source.replace(old, new)
    return source


class Deployment(ExitStack):
    """`server` is the stack's RabbitMQ or PostgreSQL. Each deployment has a Redis of its own."""

    def __init__(self, folder, stack, server, source):
        super().__init__()
        self.folder, self.stack, self.server, self._source = folder, stack, server, source
        self.queue = "orders" if stack == "quorum" else "celery"
        self.sent = {}  # the order of each task id
        self._asking = threading.Lock()

    def __enter__(self):
        with ExitStack() as opened:
            opened.push(super().__exit__)
            self._open()
            opened.pop_all()
        return self

    def _open(self):
        (self.folder / "model_task.py").write_text(self._source)
        (self.folder / "orders.py").write_text(ORDERS)
        self.redis = RedisServer(self.folder)
        self.redis.start()
        self.callback(self.redis.close)
        urls = {role: f"{self.redis.url}/0" for role in ("broker", "backend", "counter")}
        if self.stack in ON_RABBITMQ:
            self._host = secrets.token_hex(4)
            rabbitmq = self.server.server
            rabbitmq.add(self._host)
            self.callback(rabbitmq.remove, self._host)
            urls["broker"] = rabbitmq.address_of(self._host)
        if self.stack in ON_POSTGRES:
            urls["backend"] = self.server.url
        self.links = {role: Link(url) for role, url in urls.items()}
        self.callers_link = Link(urls["broker"])
        for link in [*self.links.values(), self.callers_link]:
            self.callback(link.close)

        linked = {role: link.url for role, link in self.links.items()}
        self.workers = Workers(self.folder, self._environment("worker", **linked))
        self.callback(self.workers.close)
        place = {
            "cwd": self.folder,
            "env": self._environment("caller", **urls | {"broker": self.callers_link.url}),
            "stderr": self.enter_context((self.folder / "caller.log").open("w")),
        }
        if self.stack == "django-db":
            with _migrating:
                migrate = [sys.executable, "-m", "django", "migrate", "-v0"]
                subprocess.run(migrate, check=True, **place)
        command = [sys.executable, "-P", str(Path(__file__).with_name("caller.py"))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._caller = self.enter_context(subprocess.Popen(command, **pipes, **place))
        self.callback(self._caller.kill)

    def _environment(self, name, broker, backend, counter):
        theirs = ("CELERY_", "RETRYLAB_", "DJANGO_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(theirs)}
        if self.stack == "django-db":
            settings = DJANGO_SETTINGS.format(urlsplit(backend))
            (self.folder / f"{name}_settings.py").write_text(settings)
            environment["DJANGO_SETTINGS_MODULE"], backend = f"{name}_settings", "django-db"
        return environment | {
            "CELERY_BROKER_URL": broker,
            "CELERY_RESULT_BACKEND": backend.replace("postgresql:", "db+postgresql+psycopg:"),
            "REDIS_URL": counter,
            "QUORUM_QUEUES": str(int(self.stack == "quorum")),
            "PYTHONPATH": str(self.folder),
            "TMPDIR": str(self.folder),  # a killed pool never removes its temporary folder
        }

    def ask(self, command, *args, **kwargs):
        with self._asking:
            print(json.dumps([command, args, kwargs]), file=self._caller.stdin, flush=True)
            line = self._caller.stdout.readline()
        assert line, (self.folder / "caller.log").read_text()
        if "error" in (reply := json.loads(line)):
            raise Refused(reply["error"])
        if command in ("send", "accept"):
            self.sent[reply["value"]] = args[0]
        return reply["value"]

    def start(self, workers=1):
        self.workers.start(workers)
        self.wait(self.workers.are_ready, "the workers to start")

    def is_charged(self, order):
        return self.ask("charges", order) != [0]

    def alerted(self):
        return set(re.findall(r"CRITICAL.*ALERT .*?'(order-\w+)'", self.workers.log()))

    def within(self, seconds, condition):
        """Say whether the condition comes to hold within so many seconds."""
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
        return True

    def wait(self, condition, what):
        if not self.within(DEADLINE, condition):
            raise TimeoutError(f"Gave up waiting for {what}. The logs are in {self.folder}.")

    def finish(self):
        """Run until the broker holds no message, which is checked with every worker stopped."""
        deadline = time.monotonic() + DEADLINE
        while time.monotonic() < deadline:
            self._wait_for_quiet()
            self.workers.stop(grace=30)
            if not self._left():
                return
            self.start()
        raise TimeoutError(f"The broker never emptied. The logs are in {self.folder}.")

    def _wait_for_quiet(self):
        seen = {}

        def is_quiet():
            since = seen.setdefault(len(self.workers.log()), time.monotonic())
            return (
                time.monotonic() - since > QUIET and self.workers.are_ready() and not self.ready()
            )

        self.wait(is_quiet, "the workers to empty the queue")

    def ready(self):
        """Count the messages in the queue that no worker has taken."""
        if self.stack in ON_RABBITMQ:
            return self.server.count(self._host, [self.queue])[0]
        return self.redis.client.llen(self.queue)

    def _left(self):
        if self.stack in ON_RABBITMQ:
            self.wait(lambda: not self.server.count(self._host, [self.queue])[1], "no consumer")
            # In the order in which a message passes through them.
            delays = ["celery_delayed_1", "celery_delayed_0"] if self.stack == "quorum" else []
            return self.server.count(self._host, [*delays, self.queue])[0]
        # Skip the hour of the visibility timeout, so that the next worker restores these.
        client = self.redis.client
        for tag in client.zrange("unacked_index", 0, -1):
            client.zadd("unacked_index", {tag: 1})
        client.delete("unacked_mutex")
        return client.hlen("unacked") + self.ready()
