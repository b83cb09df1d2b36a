"""The addresses of git repositories, as a page may show them."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path

from retrylab.learner.git import git
from retrylab.learner.shipped import PACKAGE, SHIPPED

_HOST, _PATH = r"[\w.-]+", r"[\w./~%+@-]+"
URL = re.compile(
    rf"(?P<scheme>https?|ssh|git)://(?P<user>[^/]*@)?(?P<rest>{_HOST}(:\d+)?/{_PATH})", re.ASCII
)
SCP_STYLE = re.compile(rf"(?P<user>[\w.-]+@)(?P<host>{_HOST}):(?P<path>{_PATH})", re.ASCII)


def public_address(address: str) -> str:
    """Strip any password or token from a git address. Empty if it is no address safe to show."""
    if SCP_STYLE.fullmatch(address):
        return address
    if not (url := URL.fullmatch(address)):
        return ""
    keeps_user = url["scheme"] == "ssh" and re.fullmatch(r"[\w.-]+@", url["user"] or "")
    return f"{url['scheme']}://{url['user'] if keeps_user else ''}{url['rest']}"


def for_pip(address: str) -> str:
    if scp := SCP_STYLE.fullmatch(address):
        address = f"ssh://{scp['user']}{scp['host']}/{scp['path'].lstrip('/')}"
    return f"git+{address}"


def remote_of(folder: Path) -> str:
    remotes = git(folder, "remote").split()
    name = "origin" if "origin" in remotes else next(iter(remotes), "")
    return name and public_address(git(folder, "config", f"remote.{name}.url"))


def place_in_repository(folder: Path) -> str:
    """Give a folder's path within its repository. Empty at the top, or outside any."""
    return git(folder, "rev-parse", "--show-prefix").rstrip("/")


def remote_of_retrylab() -> str:
    """Find where the clone came from, or else where pip took the package from."""
    if not SHIPPED.is_relative_to(PACKAGE):
        # A download that was unpacked within some other repository has no remote of its own.
        return "" if place_in_repository(SHIPPED) else remote_of(SHIPPED)
    source = json.loads(distribution("retrylab").read_text("direct_url.json") or "{}")
    return public_address(source["url"]) if "vcs_info" in source else ""
