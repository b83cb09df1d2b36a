"""In a crash test, refuse a task's connections to other machines, unless `keep` names them.

A crash test runs a task dozens of times, and would repeat each real side effect as often.
"""

import functools
import ipaddress
import socket
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from retrylab.errors import LabError
from retrylab.record.patching import Function, Patch, apply
from retrylab.record.recorder import current_recorder, recorder_or_none
from retrylab.servers.addresses import host_name, is_kept, lab_servers
from retrylab.servers.sink import current_namespace
from retrylab.trace import events as ev
from retrylab.trace.crash import PLAN

_getaddrinfo = socket.getaddrinfo
_names: dict[str, str] = {}  # the host name that each IP address was last looked up for


class BlockedConnection(LabError, ConnectionRefusedError):
    """A task in a crash test tried to reach another machine."""


def install_for_crash_test(**_: Any) -> None:
    """Patch this process's sockets when the first message of a crash test comes."""
    if _in_a_crash_test():
        _install()


@functools.cache
def _install() -> None:
    why = "A socket may have been connected before the crash test began"
    writes = ("connect", "connect_ex", "send", "sendall", "sendto", "sendmsg", "sendfile")
    patches = [Patch(f"socket:socket.{name}", _guard(name), why) for name in writes]
    patches += [Patch(f"ssl:SSLSocket.{name}", _guard(name), why) for name in ("send", "write")]
    patches.append(Patch("socket:getaddrinfo", _look_up, "A refusal should name the host"))
    apply(patches, ExitStack())  # for the life of this worker's process


def _in_a_crash_test() -> bool:
    return bool((recorder := recorder_or_none()) and PLAN in recorder.stamp)


def _guard(method: str) -> Function:
    def check(original: Function, sock: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _in_a_crash_test() and sock.family in (socket.AF_INET, socket.AF_INET6):
            address = _destination(method, sock, args)
            if isinstance(address, tuple) and not _is_allowed(*address[:2]):
                _refuse(*address[:2])
        return original(sock, *args, **kwargs)

    return check


def _destination(method: str, sock: Any, args: tuple[Any, ...]) -> object:
    if args and (
        method in ("connect", "connect_ex", "sendto") or (method == "sendmsg" and args[3:])
    ):
        return args[-1]
    with suppress(OSError):  # it is not connected, as the call itself is about to say
        return sock.getpeername()
    return None


def _look_up(original: Function, host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
    name = host.decode() if isinstance(host, bytes) else host
    try:
        found = original(host, port, *args, **kwargs)
    except socket.gaierror:  # offline, the lookup would hide where the task meant to go
        if _in_a_crash_test() and name and port and not _is_allowed(name, port):
            _refuse(name, port)
        raise
    _names.update({address[0]: name for *_, address in found if name and name != address[0]})
    return found


def _is_allowed(host: str, port: int) -> bool:
    keep = tuple(current_namespace().settings.keep)
    return _is_among(keep, len(lab_servers), host, _names.get(host, host), port)


@functools.cache
def _is_among(keep: tuple[str, ...], servers: int, host: str, alias: str, port: int) -> bool:
    """Decide once for each address, and again when the number of the lab's `servers` grows."""
    if is_kept(keep, host, port) or is_kept(keep, alias, port):
        return True
    allowed = [(name, number) for name, number, _ in list(lab_servers)]
    hosts = (server.rpartition(":") for server in keep if not server.startswith("/"))
    allowed += [(name, int(number) if number else port) for name, _, number in hosts]
    addresses = _addresses_of(host)
    return bool(addresses) and all(
        address.is_loopback
        or any(number == port and address in _addresses_of(name) for name, number in allowed)
        for address in addresses
    )


@functools.cache
def _addresses_of(host: str) -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    with suppress(OSError, UnicodeError):
        found = {ipaddress.ip_address(each[4][0]) for each in _getaddrinfo(host, None)}
        return {getattr(address, "ipv4_mapped", None) or address for address in found}
    return set()


def _refuse(host: str, port: int) -> NoReturn:
    name = host_name(_names.get(host, host))
    server = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
    # Recorded, because the task may catch the error, and the run must not count as a pass.
    current_recorder().record(ev.Blocked(server))
    raise BlockedConnection(f"A crash test refuses to connect to {server}, unless `keep` names it.")
