"""Ask git about a folder. With no git, or no repository, each answer is empty."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path


def git(folder: Path, *arguments: str) -> str:
    # The repository's own settings could name a monitor, which git would run.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    with suppress(OSError):
        done = subprocess.run(command, capture_output=True)
        return os.fsdecode(done.stdout).rstrip("\n")
    return ""


def ignored(folder: Path, *names: str) -> set[Path]:
    """List the files among or within `names` that git ignores."""
    listing = git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", *names)
    return {folder / name for name in listing.split("\0") if name}
