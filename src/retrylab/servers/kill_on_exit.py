"""Tie a process group's life to this process, however this process ends."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

# The second lets any other group that writes to the folder be killed first.
_WATCH = 'read -r _; kill -s KILL -- "-$0"; [ -z "$1" ] || { sleep 1; rm -rf -- "$1"; }'


class KillOnExit:
    """Kills a process group when this process ends, even by SIGKILL, from a shell on a pipe."""

    def __init__(self, group: int, folder_to_remove: Path | None = None) -> None:
        self.group = group
        self._folder = folder_to_remove
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, str(group), str(folder_to_remove or "")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close_pipe(self) -> None:
        """Close this end of the pipe. A forked child must, or it would keep the shell waiting."""
        assert self._watcher.stdin
        self._watcher.stdin.close()

    def kill(self) -> None:
        # macOS answers with PermissionError when only zombies are left.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.group, signal.SIGKILL)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        # The watcher goes last, in case we are killed half-way through this.
        self._watcher.kill()
        self._watcher.wait()
        self.close_pipe()
