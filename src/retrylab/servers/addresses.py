"""Compare servers' addresses: the lab's own, and those that `keep` names."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from kombu.utils.url import maybe_sanitize_url

from retrylab.errors import LabError
from retrylab.record.describe import SECRETS

_LOCALHOST = ("", "127.0.0.1", "::1")

# The host, port and password of each server of the lab that this process has used.
lab_servers: set[tuple[str, int | None, str | None]] = set()


class SecretUrl(str):
    """A URL whose `repr` leaves out the password."""

    def __repr__(self) -> str:
        return repr(maybe_sanitize_url(str(self)))


def host_name(host: str | None) -> str:
    """Return one spelling for each host."""
    name = (host or "").lower().strip("[]").removesuffix(".")
    return "localhost" if name in _LOCALHOST else name


def add_lab_server(url: str, default_port: int) -> None:
    """Exempt a server from redirection, and keep its password out of the trace."""
    parts = urlsplit(url)
    lab_servers.add((host_name(parts.hostname), parts.port or default_port, parts.password))
    if parts.password:
        SECRETS.add(parts.password)


def is_lab_server(host: str | None, port: int | str | None, password: str | None) -> bool:
    """Say whether this login is the lab's. Under Compose, a project may use the same host."""
    return (host_name(host), int(port or 0), password) in lab_servers


def parse_keep(servers: Iterable[str] | str) -> tuple[str, ...]:
    """Check the servers that `keep` names, and return each as "host:port", "host:" or a path."""
    entries = servers if isinstance(servers, list | tuple | set | frozenset) else [servers]
    return tuple(map(_parse_server, entries))


def _parse_server(server: object) -> str:
    if isinstance(server, str):
        try:
            parts = urlsplit(server if "://" in server else f"//{server}")
            host, port = parts.hostname or "", parts.port
        except ValueError:
            pass
        else:
            if not parts.netloc and parts.path.startswith("/"):
                return parts.path
            is_range = parts.path and not (parts.scheme or port)
            if host and not (is_range or host.isdigit() or set(host) & set("*,; ")):
                return f"{host_name(host)}:{port or ''}"
    raise LabError(
        f'`keep` takes servers such as "cache.test:6379", a host for all its ports, a URL or the'
        f" path of a socket, not {re.sub(':[^:/]*@', ':**@', repr(server))}."
    )


def is_kept(keep: Iterable[str], host: str | None, port: int | str | None) -> bool:
    """Say whether `keep`, as `parse_keep` returned it, names this host and port."""
    return not {f"{host_name(host)}:{port}", f"{host_name(host)}:"}.isdisjoint(keep)
