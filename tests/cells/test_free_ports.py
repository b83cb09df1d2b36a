"""A port stays free for the server that it was chosen for, which may take seconds to start."""

import contextlib
import socket
import subprocess

import nbformat
import pytest
from jupyter_client.provisioning import LocalProvisioner

from retrylab.servers.process import free_ports
from retrylab.team.recording import run


@pytest.mark.parametrize("reuse", [0, 1])
def test_no_other_program_is_given_one(reuse):
    chosen = set(free_ports(100))
    assert len(chosen) == 100
    for _ in range(3000):
        with socket.socket() as other:
            other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuse)
            other.bind(("127.0.0.1", 0))
            assert other.getsockname()[1] not in chosen


def test_a_process_that_another_thread_starts_meanwhile_does_not_keep_one(monkeypatch):
    accept = socket.socket.accept
    with contextlib.ExitStack() as children:

        def start_a_child_first(listener):
            child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
            children.enter_context(child)
            return accept(listener)

        monkeypatch.setattr(socket.socket, "accept", start_a_child_first)
        [port] = free_ports(1)
        with socket.create_server(("127.0.0.1", port)) as server:
            assert server.getsockname()[1] == port


def test_a_recording_kernel_has_such_ports(tmp_path, monkeypatch):
    launch, ports = LocalProvisioner.launch_kernel, []

    async def checked(provisioner, *args, **kwargs):
        ports.extend(provisioner.parent.ports)
        for port in ports:
            with socket.socket() as other, pytest.raises(OSError, match="in use"):
                other.bind(("127.0.0.1", port))
        return await launch(provisioner, *args, **kwargs)

    monkeypatch.setattr(LocalProvisioner, "launch_kernel", checked)
    _, [[output]] = run(nbformat.v4.new_notebook(), tmp_path, afterwards=["print(6 * 7)"])
    assert (output.text, len(ports)) == ("42\n", 5)
