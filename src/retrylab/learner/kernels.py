"""Which notebooks a JupyterLab on this machine has open."""

from contextlib import suppress
from pathlib import Path

import psutil


def open_notebooks() -> set[Path]:
    """List the notebooks that have a running kernel, which the server tells its notebook's path."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, KeyError):
            if "ipykernel_launcher" in process.cmdline():
                path = Path(process.environ()["JPY_SESSION_NAME"])
                # A bare name is of a file in the kernel's folder, and not in ours.
                paths.add((path if path.is_absolute() else process.cwd() / path).resolve())
    return paths
