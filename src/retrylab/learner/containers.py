"""The lab in containers, run by Docker Compose from `docker/`."""

import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlencode

import redis

from retrylab.cells.local_servers import runner_is_listening
from retrylab.errors import LabError
from retrylab.learner.shipped import PACKAGE, SHIPPED, SHIPPED_FILES, SHIPPED_FOLDERS
from retrylab.servers.client import connect
from retrylab.servers.on_demand import WANTED
from retrylab.servers.process import free_ports

WITHOUT_DOCKER = "or run the course without containers (`make learn`, `retrylab start`)"


@dataclass
class ContainerLab:
    project: str
    folder: Path
    image: str
    port: int

    @cached_property
    def _password(self) -> str:
        return self.compose("exec", "-T", "redis", "cat", "/data/password").strip()

    @property
    def url(self) -> str:
        return f"redis://:{self._password}@127.0.0.1:{self.port}"

    def start_services_when_wanted(self, over: threading.Event) -> None:
        while not over.wait(0.1):
            with suppress(redis.RedisError), connect(self.url) as client, client.pubsub() as wants:
                wants.subscribe(WANTED)
                while not over.is_set():
                    if want := wants.get_message(ignore_subscribe_messages=True, timeout=0.2):
                        service, key = json.loads(want["data"])
                        client.rpush(key, self._start_service(service))

    def _start_service(self, service: str) -> str:
        """Start a service, and return its address or why it did not start."""
        try:
            self.compose("up", "--no-build", "--no-deps", "--wait", "--", service)
            ports = self._published(service)
        except LabError as error:
            return str(error)
        login = f"lab:{self._password}@127.0.0.1"
        if service == "outages":
            return f"redis://{login}?{urlencode(ports)}"
        if service == "rabbitmq":
            return f"amqp://{login}:{ports['5672']}?admin={ports['15672']}"
        return f"postgresql://{login}:{ports['5432']}?{urlencode(ports)}"

    def _published(self, service: str) -> dict[str, str]:
        """Return this machine's port for each of a service's own."""
        container = self.compose("ps", "--quiet", service).strip()
        listing = _run(["docker", "port", container], "Docker lists no ports ({reason}).")
        return dict(re.findall(r"(\d+)/tcp .*:(\d+)", listing))

    def up(self) -> None:
        """Start whichever container is not running, and wait until both are healthy."""
        self.compose("up", "--no-build", "--wait", "--wait-timeout=60", "redis", "worker")

    def is_healthy(self) -> bool:
        try:
            with connect(self.url) as client:
                return runner_is_listening(client)
        except redis.RedisError:
            return False

    def compose(self, *arguments: str) -> str:
        return _run(
            self.command(*arguments),
            "Docker could not start the lab ({reason}); put that right and try again, "
            f"{WITHOUT_DOCKER}.",
            self.environment(),
        )

    def command(self, *arguments: str) -> list[str]:
        file = SHIPPED / "docker" / "compose.yaml"
        options = [f"--file={file}", f"--project-name={self.project}", "--profile=*"]
        return ["docker", "compose", *options, *arguments]

    def environment(self) -> dict[str, str]:
        return {
            **os.environ,
            "RETRYLAB_IMAGE": self.image,
            "RETRYLAB_FOLDER": str(self.folder),
            "RETRYLAB_REDIS_PORT": str(self.port),
        }


@contextmanager
def container_lab(folder: Path) -> Iterator[ContainerLab]:
    """Start a lab whose worker sees `folder`, and remove its containers after the block."""
    require_docker()
    # Our choice of port, because one that Docker chooses changes when the container restarts.
    lab = ContainerLab(f"retrylab-{secrets.token_hex(4)}", folder, build_image(), *free_ports(1))
    # This waits for its input to close, which happens even if we are killed outright.
    remover = ["sh", "-c", 'cat; exec "$@"', "sh", *lab.command("down", "--volumes", "--timeout=3")]
    with subprocess.Popen(
        remover,
        env=lab.environment() | {"COMPOSE_PROGRESS": "quiet"},
        cwd="/",
        stdin=subprocess.PIPE,
        start_new_session=True,
    ):
        print(f"Starting Redis and the worker as the Compose project {lab.project}.", flush=True)
        lab.up()
        over = threading.Event()
        threading.Thread(target=lab.start_services_when_wanted, args=[over], daemon=True).start()
        try:
            yield lab
        finally:
            over.set()


def require_docker() -> None:
    if shutil.which("docker") is None:
        raise LabError(f"Docker is not installed; install it, {WITHOUT_DOCKER}.")
    _run(
        ["docker", "version"],
        "The Docker engine does not answer ({reason}); start it and check that your user may "
        f"use it, {WITHOUT_DOCKER}.",
    )
    _run(
        ["docker", "compose", "version"],
        f"Docker has no `compose` command; install the Docker Compose plugin, {WITHOUT_DOCKER}.",
    )


def build_image() -> str:
    """Build the course's image, with the Celery that is installed here, and return its name."""
    celery = version("celery")
    image = f"retrylab:celery-{celery}"
    print(f"Building {image}. The first time takes a minute or two.", flush=True)
    with tempfile.TemporaryDirectory(prefix="retrylab-") as context:
        _lay_out_checkout(Path(context))
        _run(
            [
                *("docker", "build", f"--tag={image}", f"--file={context}/docker/Dockerfile"),
                f"--build-arg=CELERY={celery}",
                "--build-arg=POSTGRES=no",
                "--build-arg=RABBITMQ=no",
                # With no value, Docker takes these from the environment if they are set.
                "--build-arg=RETRYLAB_PYTHON_IMAGE",
                "--build-arg=RETRYLAB_REDIS_IMAGE",
                "--build-arg=RETRYLAB_CERTIFICATE",
                "--build-arg=UV_DEFAULT_INDEX",
                context,
            ],
            "Docker could not build the course's image ({reason}); check that it can reach its "
            f"image registry and your Python package index, {WITHOUT_DOCKER}.",
        )
    return image


def _lay_out_checkout(context: Path) -> None:
    """Gather what the Dockerfile copies. Installed from a wheel, there is no checkout to use."""
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "shipped")
    shutil.copytree(PACKAGE, context / "src" / "retrylab", ignore=unwanted)
    for folder in SHIPPED_FOLDERS:
        shutil.copytree(SHIPPED / folder, context / folder, ignore=unwanted)
    for file in SHIPPED_FILES:
        shutil.copy(SHIPPED / file, context)


def _run(command: list[str], failure: str, environment: dict[str, str] | None = None) -> str:
    """Return a command's output, or raise `failure` with Docker's last line as its `{reason}`."""
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode != 0:
        reason = done.stderr.strip().rpartition("\n")[2].strip()
        raise LabError(failure.format(reason=reason))
    return done.stdout
