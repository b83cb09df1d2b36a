"""Ask git which files in a folder are tracked or ignored."""

import os
import subprocess

# The repository's own settings could name a monitor, which git would run.
_LIST = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "-t", "-co", "--exclude-standard"]
# Git sets these for a hook, and they hold only in the folder where the hook began.
_HOOK_VARIABLES = {"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"}


def not_ignored(folder: str) -> dict[str, bool]:
    """Map each path under `folder` that git does not ignore to whether it is tracked.

    The result is empty if git is missing, there is no repository, or the whole folder is ignored.
    """
    env = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        listing = subprocess.run(_LIST, cwd=folder, env=env, capture_output=True).stdout
    except OSError:
        return {}
    paths: dict[str, bool] = {}
    for entry in os.fsdecode(listing).split("\0"):
        tracked, path = not entry.startswith("?"), entry[2:].rstrip("/")
        while path and (path not in paths or (tracked and not paths[path])):
            paths[path] = tracked
            path = path.rpartition("/")[0]
    return {folder + os.sep + path.replace("/", os.sep): paths[path] for path in paths}
