"""The image behind a company's certificate and index, and under rootless Docker."""

import http.server
import os
import ssl
import subprocess
import sys
import threading

import pytest
from _docker import docker
from certipy import Certipy

from retrylab.learner.shipped import SHIPPED


@pytest.fixture
def index(tmp_path):
    """An index that has only the installers, under a private CA. It notes who asks."""
    download = [sys.executable, "-m", "pip", "download", "--quiet", "-cconstraints.txt"]
    for name in ("uv", "dumb-init"):
        subprocess.run([*download, f"--dest={tmp_path}/{name}", name], cwd=SHIPPED, check=True)
    store = Certipy(store_dir=str(tmp_path / "certificates"))
    authority = store.create_ca("company")["files"]
    files = store.create_signed_pair("index", "company", alt_names=["IP:127.0.0.1"])["files"]
    clients = set()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def log_request(self, *_):
            clients.add(self.headers["User-Agent"].partition("/")[0])

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files["cert"], files["key"])
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        with open(authority["cert"]) as certificate:
            yield f"https://127.0.0.1:{server.server_port}", certificate.read(), clients
        server.shutdown()


@pytest.fixture
def online_base():
    """The Python base image, without the settings that keep the stand-in off the network."""
    base = os.environ.get("RETRYLAB_PYTHON_IMAGE", "python:3.11-slim-bookworm")
    settings = "PIP_NO_INDEX=0 PIP_FIND_LINKS=/tmp PIP_RETRIES=0 UV_OFFLINE=0 UV_FIND_LINKS=/tmp"
    build = ["docker", "build", "--quiet", "--tag=retrylab-online-base", "-"]
    subprocess.run(build, input=f"FROM {base}\nENV {settings}", text=True, check=True)
    yield "retrylab-online-base"
    docker("image", "rm", "retrylab-online-base")


def test_pip_and_uv_use_the_index_once_they_have_its_certificate(index, online_base):
    address, certificate, clients = index

    def build(*arguments):
        """It fails either way, since the index lacks the course's dependencies."""
        given = [f"RETRYLAB_PYTHON_IMAGE={online_base}", "RETRYLAB_REDIS_IMAGE", *arguments]
        options = [f"--build-arg={value}" for value in [f"UV_DEFAULT_INDEX={address}", *given]]
        command = ["docker", "build", "--network=host", "--file=docker/Dockerfile", *options, "."]
        done = subprocess.run(command, cwd=SHIPPED, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert "CERTIFICATE_VERIFY_FAILED" in build()
    assert clients == set()
    printed = build(f"RETRYLAB_CERTIFICATE={certificate}")
    assert clients == {"pip", "uv"}, printed


# Rootless Docker's user namespace: root is user 4321 outside, and the others are its subordinates.
ROOTLESS = """
mkdir -p /run/owner /run/redis /lessons && echo secret >/run/redis/password
chown 4321:4321 /run/owner /lessons && cd /lessons
mkfifo -m 666 /tmp/made /tmp/mapped
setpriv --reuid 4321 --regid 4321 --clear-groups unshare --user sh -c \
    'echo >/tmp/made; read _ </tmp/mapped; exec as-learner.sh sh -c "grep CapEff /proc/self/status >mine"' &
read _ </tmp/made
for map in uid_map gid_map; do env printf '0 4321 1\\n1 100000 65536\\n' >/proc/$!/$map; done
echo >/tmp/mapped
wait $!
stat -c %u:%g mine && cat mine
"""  # noqa: E501


def test_under_rootless_docker_the_learner_owns_their_files(image):
    options = ("--rm", "--network=none", "--user=0", "--cap-add=SYS_ADMIN")
    printed = docker("run", *options, image, "timeout", "60", "sh", "-ec", ROOTLESS)
    assert printed.split() == ["4321:4321", "CapEff:", "0" * 16]
