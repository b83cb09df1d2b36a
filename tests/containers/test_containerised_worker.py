"""Redis and the worker in containers, with the notebook on this machine."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import redis
from _docker import docker, inspect, leftovers
from _jupyter import running, wait_for
from example_lesson import assert_its_exercise_is_graded
from kernels import Kernel
from lessons import copy_of_lessons

from retrylab.errors import LabError
from retrylab.learner.containers import ContainerLab, container_lab
from retrylab.learner.shipped import SHIPPED
from retrylab.servers.postgres.container import PORTS
from retrylab.team.new import new_edition

RETRYLAB = Path(sys.executable).with_name("retrylab")
PROJECT = r"Compose project (retrylab-\w+)"

ADD = "%%worker\napp.conf.broker_url = 'amqp://'\n@app.task\ndef add(x, y):\n    return x + y"
SHARED_DATABASE = """%%worker
import os, sqlite3, mine

@app.task
def insert(path):
    with sqlite3.connect(path) as db:
        db.execute("create table if not exists pages (n)")
        db.execute("insert into pages values (?)", [mine.ANSWER])
    return os.getuid()
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with container_lab(copy_of_lessons(tmp_path_factory.mktemp("lab") / "notebooks")) as lab:
        yield lab


def test_no_other_server_is_started_with_the_lab(lab):
    assert sorted(lab.compose("ps", "--services").split()) == ["redis", "worker"]


def test_the_stored_outputs_hold_on_the_containerised_worker(lab):
    check = [sys.executable, "-m", "pytest", "-n2", "--dist=loadscope", lab.folder]
    check += ["-c", SHIPPED / "pyproject.toml", f"--rootdir={lab.folder}"]
    environment = os.environ | {"RETRYLAB_REDIS_URL": lab.url}
    assert subprocess.run(check, cwd=SHIPPED, env=environment).returncode == 0
    with redis.Redis.from_url(lab.url) as client:
        assert int(client.get("retrylab:lent")) > 0, "the notebooks used some other lab"


def test_redis_wants_its_password_and_has_the_lab_settings(lab):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(host="127.0.0.1", port=lab.port).ping()
    with redis.Redis.from_url(lab.url) as client:
        settings = client.config_get("databases", "save", "maxmemory")
        assert settings == {"databases": "4096", "save": "", "maxmemory": str(256 * 2**20)}
        with pytest.raises(redis.ResponseError, match="unknown command"):
            client.flushall()


@pytest.fixture(scope="module")
def rabbitmq(lab):
    with contextlib.closing(Kernel(lab.folder, RETRYLAB_REDIS_URL=lab.url)) as kernel:
        kernel.run("%load_ext retrylab")
        kernel.run(ADD)
        assert kernel.run("add.delay(2, 3).get(timeout=30)") == "5"


@pytest.fixture(scope="module")
def postgres(lab):
    """A notebook whose results are on PostgreSQL."""
    with notebook_on_postgres(lab) as kernel:
        yield kernel


@contextlib.contextmanager
def notebook_on_postgres(lab):
    with contextlib.closing(Kernel(lab.folder, RETRYLAB_REDIS_URL=lab.url)) as kernel:
        kernel.run("%load_ext retrylab\nfrom retrylab import outage")
        kernel.run(ADD.replace("broker_url = 'amqp://'", "result_backend = 'db+postgresql://'"))
        assert kernel.run("result = add.delay(2, 3); result.get(timeout=30)") == "5"
        yield kernel


def test_each_notebook_has_its_own_postgres_which_ends_with_it(lab, postgres):
    def servers():
        return lab.compose("exec", "-T", "postgres", "find", "/tmp", "-name", "postmaster.pid")

    before = servers()
    with notebook_on_postgres(lab) as other:
        assert len(servers().split()) == len(before.split()) + 1
        other.run("block = outage('backend'); block.__enter__()")
        assert servers() == before
        assert postgres.run("add.delay(2, 3).get(timeout=30)") == "5"
        other.run("block.__exit__(None, None, None)")
        assert other.run("app.AsyncResult(result.id).state") == "'SUCCESS'"
        os.kill(other.manager.provisioner.pid, signal.SIGKILL)
        wait_for(lambda: servers() == before)


def test_only_the_servers_are_published_and_only_on_loopback(lab, rabbitmq, postgres):
    published = [
        (binding["HostIp"], binding["HostPort"])
        for container in lab.compose("ps", "--quiet").split()
        for bindings in inspect(container)["NetworkSettings"]["Ports"].values()
        for binding in bindings or []
    ]
    assert ("127.0.0.1", str(lab.port)) in published
    assert [address for address, _ in published] == ["127.0.0.1"] * (4 + len(PORTS))


def test_the_password_is_on_no_command_line(lab, rabbitmq, postgres):
    password = urlsplit(lab.url).password
    assert len(password) >= 32
    for container in lab.compose("ps", "--quiet").split():
        assert password not in str(inspect(container)) + docker("top", container)


@pytest.mark.parametrize("service", ["redis", "worker", "rabbitmq", "postgres"])
def test_a_container_is_not_root_and_cannot_change_its_image(lab, rabbitmq, postgres, service):
    status = lab.compose("exec", "-T", service, "cat", "/proc/1/status")
    fields = dict(line.split(":", 1) for line in status.splitlines())
    assert "0" not in fields["Uid"].split()
    assert fields["NoNewPrivs"].strip() == "1"
    dac_override = 1 << 1
    assert int(fields["CapBnd"], 16) in (0, dac_override)
    assert inspect(lab.compose("ps", "--quiet", service).strip())["HostConfig"]["ReadonlyRootfs"]


def test_a_busy_port_is_named(tmp_path, image):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        lab = ContainerLab(f"retrylab-busy-{port}", tmp_path, image, port)
        try:
            with pytest.raises(LabError, match=rf"{port}.*in use.*try again"):
                lab.up()
        finally:
            lab.compose("down", "--volumes")


def test_start_shares_the_folder_revives_containers_and_cleans_up(tmp_path):
    folder = tmp_path / ("a long name with spaces " * 6) / "it's $HOME, ünï"
    folder.mkdir(mode=0o700, parents=True)
    (folder / "mine.py").write_text("ANSWER = 42")
    (folder / "redis.py").write_text("raise SystemExit('A learner may choose this name.')")
    new_edition(tmp_path / "edition")
    options = ["--docker", "--no-browser", "--course=edition"]
    with running([RETRYLAB, "start", folder, *options], tmp_path) as start:
        project = start.printed(PROJECT)[1]
        jupyter = start.jupyter()
        (folder / "redis.py").unlink()
        notebook = jupyter.open_notebook()
        assert notebook.first_result() == "5"
        described = notebook.run(
            "from retrylab.cells.local_servers import *; current_runner().describe()"
        )
        assert f"a container, on Celery {version('celery')}." in described

        assert_its_exercise_is_graded(notebook)

        notebook.run(SHARED_DATABASE)
        notebook.run("insert('made-here.db')")
        for database in ("made-here.db", "made-there.db"):
            user = notebook.run(f"insert.delay({database!r}).get(timeout=30)")
            assert int(user) == (os.getuid() or 1000)
        count = "sqlite3.connect('made-here.db').execute('select n from pages').fetchall()"
        assert notebook.run(count) == "[(42,), (42,)]"

        for service in ("worker", "redis"):
            container = f"{project}-{service}-1"
            docker("kill", container)
            start.printed(rf"(?s)(running again.*){{{1 + (service == 'redis')}}}", 120)
            assert notebook.first_result() == "5"

        assert start.press_ctrl_c() == 0
    assert leftovers(project) == []


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL], ids=["hangup", "kill"])
def test_nothing_outlives_a_start_that_is_ended_rudely(tmp_path, how):
    with running([RETRYLAB, "start", "--docker", "--no-browser"], tmp_path) as start:
        project = start.printed(PROJECT)[1]
        start.jupyter()
        children = psutil.Process(start.process.pid).children(recursive=True)
        assert leftovers(project)
        os.killpg(start.process.pid, how)
        wait_for(lambda: not leftovers(project))
        assert psutil.wait_procs(children, timeout=30)[1] == []
