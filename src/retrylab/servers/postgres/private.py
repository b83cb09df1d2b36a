"""PostgreSQL as private processes, in a temporary folder, which end with this process."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path
from shlex import quote
from typing import Any

from platformdirs import site_cache_path

from retrylab.errors import LabError
from retrylab.servers import conda_forge
from retrylab.servers.postgres.cluster import Cluster
from retrylab.servers.process import free_ports

PACKAGE = "postgresql 17.*"
OLDEST = 14  # that Django supports


class PrivatePostgres(Cluster):
    """Call `start`, and at the end `close`. Until then, it keeps its port and its password."""

    def __init__(self) -> None:
        programs, password, [port] = find_programs(), secrets.token_hex(16), free_ports(1)
        # Root's own temporary folder may be closed to the server's user.
        folder = tempfile.mkdtemp(prefix="retrylab-postgres-", dir="/tmp" if _user() else None)
        if user := _user():
            os.chown(folder, user["user"], user["group"])
        super().__init__(folder, "127.0.0.1", port, password)
        self.url = f"postgresql://lab:{password}@127.0.0.1:{port}/postgres"
        self._shell = subprocess.Popen(
            ["/bin/sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            errors="replace",
            cwd="/",
            # No more, since a shell may hold the settings of another server, such as PGPORT.
            env={"PATH": f"{programs}{os.pathsep}{os.defpath}", "LC_ALL": "C"},
            start_new_session=True,  # out of reach of the kernel's interrupts
            **user,
        )
        # The shell exits when its input closes, which happens even if we are killed outright.
        self._run(f"trap {quote(self._removal)} EXIT; trap exit HUP INT PIPE TERM")

    def _run(self, script: str) -> None:
        assert self._shell.stdin and self._shell.stdout
        end = secrets.token_hex(8)  # of this script's output, and not of an interrupted one's
        with contextlib.suppress(BrokenPipeError):
            print(f"{{ {script}; }} </dev/null 2>&1; echo {end} $?", file=self._shell.stdin)
            self._shell.stdin.flush()
        printed: list[str] = []
        for line in self._shell.stdout:
            if line == f"{end} 0\n":
                return
            if line.startswith(end):
                break
            printed.append(line)
        raise self._failure(printed)

    def close(self) -> None:
        if self._shell.returncode is None:
            self._shell.communicate("exit\n")  # a forked process may be holding the pipe open


def find_programs() -> Path:
    """Return the folder of the PostgreSQL on PATH, or else fetch conda-forge's build, once."""
    # Debian links only the clients into PATH. libpq alone has an `initdb`, but no server.
    on_path = shutil.which("postgres")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next(filter(_is_usable, folders), None) or fetch() / "bin"


def fetch(prefix: Path | None = None) -> Path:
    if _user():  # who could not read root's own cache
        prefix = prefix or site_cache_path("retrylab") / "postgres"
    try:
        return conda_forge.fetched("postgres", PACKAGE, prefix)
    except conda_forge.NotFetched as cause:
        raise LabError(
            f"There is no PostgreSQL {OLDEST} or newer on PATH, and fetching one from conda-forge"
            f" failed ({cause}): put the folder of its `postgres` and `initdb` on PATH, or run the"
            " course with `make learn-docker`."
        ) from cause


def _is_usable(programs: Path) -> bool:
    try:
        printed = subprocess.check_output([programs / "postgres", "-V"], cwd="/", **_user())
        return int(printed.split()[2][:2]) >= OLDEST and (programs / "initdb").exists()
    except (OSError, ValueError, IndexError, subprocess.CalledProcessError):
        return False


def _user() -> dict[str, Any]:
    """Return `Popen`'s arguments for the server's user. PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    import pwd  # which Windows lacks

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
