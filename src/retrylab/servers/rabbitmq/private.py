"""RabbitMQ as private processes, in one temporary folder, which end with this process."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from packaging.specifiers import SpecifierSet

from retrylab.errors import LabError
from retrylab.servers import conda_forge
from retrylab.servers.process import Process, free_ports
from retrylab.servers.rabbitmq.admin import RabbitMQ

PACKAGE = "rabbitmq-server 4.2.*"
# Earlier releases have no timeout for one queue, which the lessons set. Later ones were not run.
USABLE = SpecifierSet(">=3.12,<4.3")
START_SECONDS = 180

# docker/compose.yaml gives the containerised RabbitMQ the same settings.
SETTINGS = """\
listeners.tcp.1 = 127.0.0.1:{port}
management.tcp.ip = 127.0.0.1
management.tcp.port = {admin_port}
distribution.listener.interface = 127.0.0.1
default_user = lab
default_pass = {password}
management_agent.disable_metrics_collector = true
log.console = true
log.console.level = error
log.file = false
"""
# How often, in ms, it looks for a consumer that has timed out. Its default is once a minute.
ADVANCED_SETTINGS = "[{rabbit, [{channel_tick_interval, 200}]}]."


class PrivateRabbitMQ:
    def __init__(self) -> None:
        self.server: RabbitMQ | None = None
        self._running = ExitStack()

    def start(self) -> RabbitMQ:
        self.stop()
        on_path = shutil.which("rabbitmq-server")
        self.server = self._launch(Path(on_path).parent, check_release=True) if on_path else None
        self.server = self.server or self._launch(fetch() / "bin")
        if not self.server:
            raise LabError(f"The RabbitMQ in {fetch()} is damaged: delete that folder.")
        return self.server

    def stop(self) -> None:
        self._running.close()

    def halt(self) -> None:
        """Shut the node down as its service manager would, and keep its data."""
        self._node.shut_down()

    def resume(self, loses_data: bool = False) -> None:
        """Start the node again, on the same ports."""
        self._node.stop()
        if loses_data:
            shutil.rmtree(self._environment["RABBITMQ_MNESIA_BASE"])
        assert self.server
        self._start_node(self.server)

    def _start_node(self, server: RabbitMQ) -> None:
        def is_ready() -> bool:
            return server.answers() and _listens(urlsplit(server.url).port or 0)

        self._node = Process([self._program], environment=self._environment)
        self._node.wait_until(is_ready, "RabbitMQ", START_SECONDS, pause=0.1)

    def _launch(self, programs: Path, check_release: bool = False) -> RabbitMQ | None:
        # Debian's programs in /usr/sbin change user, and would lose our settings.
        if programs == Path("/usr/sbin"):
            programs = Path("/usr/lib/rabbitmq/bin")
        path = os.pathsep.join([str(programs), *os.get_exec_path()])
        if not (shutil.which("epmd", path=path) and (programs / "rabbitmqctl").exists()):
            return None
        port, admin_port, node_port, epmd_port = free_ports(4)
        password = secrets.token_hex(16)
        with ExitStack() as running:
            folder = Path(tempfile.mkdtemp(prefix="retrylab-rabbitmq-"))
            settings = SETTINGS.format(port=port, admin_port=admin_port, password=password)
            environment = _lay_out(folder, settings, node_port, epmd_port) | {"PATH": path}
            # Ours first, or any of RabbitMQ's programs would start one that outlives us.
            epmd = Process(["epmd"], environment=environment, folder_to_remove=folder)
            running.callback(epmd.stop)
            epmd.wait_until(lambda: _listens(epmd_port), "Erlang's epmd")
            if check_release and not _is_usable(programs, environment):
                return None
            self._program, self._environment = str(programs / "rabbitmq-server"), environment
            running.callback(lambda: self._node.stop())
            server = RabbitMQ(f"amqp://lab:{password}@127.0.0.1:{port}?admin={admin_port}")
            self._start_node(server)
            self._running = running.pop_all()
        return server


def fetch(prefix: Path | None = None) -> Path:
    try:
        return conda_forge.fetched("rabbitmq", PACKAGE, prefix)
    except conda_forge.NotFetched as cause:
        raise LabError(
            f"There is no RabbitMQ 3.12 to 4.2 on PATH, and fetching one from conda-forge failed"
            f" ({cause}): put its `rabbitmq-server` and Erlang's `epmd` on PATH, or run the course"
            " with `make learn-docker`."
        ) from cause


def _lay_out(folder: Path, settings: str, node_port: int, epmd_port: int) -> dict[str, str]:
    files = {
        "RABBITMQ_CONFIG_FILE": ("rabbitmq.conf", settings),
        "RABBITMQ_ADVANCED_CONFIG_FILE": ("advanced.config", ADVANCED_SETTINGS),
        "RABBITMQ_ENABLED_PLUGINS_FILE": ("plugins", "[rabbitmq_management]."),
        "RABBITMQ_CONF_ENV_FILE": ("rabbitmq-env.conf", ""),
    }
    for name, text in files.values():
        (folder / name).write_text(text)
    # A shell may hold the settings of another server, such as its port or its user.
    ours = {k: v for k, v in os.environ.items() if not k.startswith(("RABBITMQ_", "ERL_"))}
    return ours | {
        **{variable: str(folder / name) for variable, (name, _) in files.items()},
        "HOME": str(folder),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "log"),
        "RABBITMQ_NODENAME": "lab@localhost",
        "RABBITMQ_DIST_PORT": str(node_port),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(epmd_port),
        "ERL_CRASH_DUMP_SECONDS": "0",
    }


def _is_usable(programs: Path, environment: dict[str, str]) -> bool:
    command = [str(programs / "rabbitmqctl"), "version"]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    return any(USABLE.contains(word) for word in printed.split() if word[0].isdigit())


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
