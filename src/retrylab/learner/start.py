"""Open JupyterLab on the learner's copy."""

import os
import shlex
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from retrylab.errors import LabError
from retrylab.learner.chapter import next_lesson
from retrylab.learner.containers import ContainerLab, container_lab
from retrylab.learner.contents import CONTENTS_PAGE
from retrylab.learner.progress import read_route, read_solved
from retrylab.learner.snapshot import syllabus_of
from retrylab.servers.client import URL_VARIABLE
from retrylab.servers.kill_on_exit import KillOnExit
from retrylab.servers.redis.private import find_redis

SECONDS_BETWEEN_CHECKS = 2
# Line numbers, because timelines quote them; reference pages rendered; no news pop-up; hints that
# hide their source; and arrow keys bound to nothing on a radio button, so that it gets them.
JUPYTER_DEFAULTS = Path(__file__).parent / "jupyter"


def start_locally(folder: Path, browser: bool) -> NoReturn:
    """Become JupyterLab. Each notebook then starts a lab of its own."""
    # Fail or fetch here, where the learner is looking, and not in their first cell.
    if not os.environ.get(URL_VARIABLE):
        find_redis()
    command = _jupyter_command(folder, browser)
    sys.stdout.flush()
    os.chdir(folder)
    os.execve(command[0], command, _jupyter_environment())


def start_with_containers(folder: Path, browser: bool) -> int:
    """Run JupyterLab here, and keep Redis and the worker up in containers until it ends."""
    with container_lab(folder) as lab:
        jupyter = subprocess.Popen(
            _jupyter_command(folder, browser),
            cwd=folder,
            env=_jupyter_environment() | {URL_VARIABLE: lab.url},
            # Ctrl-C reaches only us, so JupyterLab is told once and stops its kernels in order.
            start_new_session=True,
            stdin=subprocess.DEVNULL,
        )
        kill_on_exit = KillOnExit(jupyter.pid)
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return jupyter.wait(SECONDS_BETWEEN_CHECKS)
                if not lab.is_healthy():
                    _revive(lab)
        except KeyboardInterrupt:
            return 0
        finally:
            jupyter.terminate()
            jupyter.wait()
            kill_on_exit.kill()


def _revive(lab: ContainerLab) -> None:
    try:
        lab.up()
    except LabError as error:
        print(error, file=sys.stderr)
    else:
        print("A container stopped, and is running again. Rerun your %%worker cell.", flush=True)


def _jupyter_command(folder: Path, browser: bool) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "jupyterlab"),
        "--ip=127.0.0.1",
        "--allow-root",
        "-y",  # One Ctrl-C is enough
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url={_first_page(folder)}",
        *([] if browser else ["--no-browser"]),
        *_terminal_options(),
    ]


def _terminal_options() -> list[str]:
    """Name a plain shell if there is no TTY, since a login shell's profile may reset our PATH."""
    if sys.stdout.isatty():
        return []
    shell = shlex.quote(os.environ.get("SHELL") or "/bin/sh")
    return [f"--ServerApp.terminado_settings=shell_command={shell}"]


def _first_page(folder: Path) -> str:
    try:
        solved = read_solved(folder)
    except LabError as error:
        print(error, file=sys.stderr)
        solved = set()
    lesson = next_lesson(read_route(folder, syllabus_of(folder)).lessons, solved)
    return f"/lab/tree/{quote(lesson.path.name if lesson else CONTENTS_PAGE)}"


def _jupyter_environment() -> dict[str, str]:
    # So that `celery`, `pytest` and `retrylab` work in JupyterLab's terminals.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    settings = [os.environ.get("JUPYTER_CONFIG_PATH"), str(JUPYTER_DEFAULTS)]
    return {
        **os.environ,
        "PATH": path,
        "JUPYTER_CONFIG_PATH": os.pathsep.join(filter(None, settings)),
    }
