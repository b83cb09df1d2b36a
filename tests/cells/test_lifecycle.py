"""The lab's processes: private, recoverable, and gone when their notebook is."""

import contextlib
import signal
import time
from urllib.parse import urlsplit

import psutil
import pytest
import redis
from cells import ADD, CALL_ADD, SWALLOWING_FETCH
from kernels import Kernel

from retrylab.cells.local_servers import LocalServers
from retrylab.servers.client import URL_VARIABLE, connect
from retrylab.servers.namespace import NAMESPACES

HANG = "site.script('u', 'hold')\nresult = fetch.delay('u')\nsite.wait_until_held('u')"
LAB_URL = "from retrylab.cells.local_servers import current_runner\nprint(current_runner().url)"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kernel_process(notebook):
    return psutil.Process(int(notebook.run("import os\nos.getpid()")))


def lab_processes(notebook):
    children = kernel_process(notebook).children()
    [server] = [child for child in children if child.name() == "redis-server"]
    [runner] = [child for child in children if "retrylab.cells.runner" in child.cmdline()]
    [worker] = [child for child in runner.children() if child.children()]
    return {"redis": server, "runner": runner, "worker": worker}


@pytest.fixture
def shared_lab():
    lab = LocalServers()
    yield lab.start()
    lab.stop()


@pytest.mark.parametrize(
    ("victim", "cause"),
    [
        ("redis", "Redis is not answering"),
        ("runner", "The worker is gone"),
        ("worker", "The worker was killed"),
    ],
)
def test_a_loss_is_explained_and_rerunning_recovers(open_notebook, victim, cause):
    notebook = open_notebook()
    notebook.run(f"%%worker\n{SWALLOWING_FETCH}")
    notebook.run("site.script('u', 'hang')\nresult = fetch.delay('u')")
    processes = lab_processes(notebook)
    processes[victim].kill()
    story = notebook.run("timeline(result)")
    assert cause in story
    assert "run the cell that starts the worker again" in story
    assert cause in notebook.error("fetch.delay('u')")
    eventually(lambda: not alive(processes["worker"]))
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"
    assert "fetch('u')" in notebook.run("timeline(result)")
    assert notebook.run("import gc\ndel result\ngc.collect();") == ""


def test_a_task_whose_record_was_lost_with_redis_is_not_called_unsent(open_notebook):
    notebook = open_notebook()
    notebook.run(ADD)
    kill = f"psutil.Process({lab_processes(notebook)['redis'].pid}).kill()"
    story = notebook.run(f"import psutil\nresult = add.delay(2, 3)\n{kill}\ntimeline(result)")
    assert "Redis is not answering" in story


def test_a_get_that_waited_on_a_lost_worker_names_the_cause(open_notebook):
    notebook = open_notebook()
    notebook.run(f"%%worker\n{SWALLOWING_FETCH}")
    notebook.run(HANG)
    lab_processes(notebook)["worker"].kill()
    assert "The worker was killed" in notebook.error("result.get(timeout=3)")


def test_connections_dropped_in_a_laptops_sleep_are_explained(open_notebook):
    notebook = open_notebook()
    notebook.run(ADD)
    with connect(notebook.run(LAB_URL)) as client:
        client.client_kill_filter(_type="pubsub")
        client.client_kill_filter(_type="normal")
        eventually(lambda: not client.scard(NAMESPACES))
    assert "lost its connection" in notebook.error(CALL_ADD)
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"


def test_an_interrupt_leaves_the_lab_running(open_notebook):
    notebook = open_notebook()
    notebook.run(f"%%worker\n{SWALLOWING_FETCH}")
    notebook.run(HANG)
    outputs = notebook.outputs(
        "print('waiting', flush=True)\ntimeline(fetch.delay('queued behind it'))",
        on_output=lambda out: out.output_type == "stream" and notebook.manager.interrupt_kernel(),
    )
    assert outputs[-1].ename == "KeyboardInterrupt"
    assert notebook.run("site.release('u')\nresult.get(timeout=30)") == "'done'"


@pytest.mark.parametrize("ending", ["restart", "kill"])
def test_a_private_lab_ends_with_its_kernel(open_notebook, ending, tmp_path):
    notebook = open_notebook(TMPDIR=str(tmp_path))
    notebook.run(ADD)
    kernel = kernel_process(notebook)
    started = kernel.children(recursive=True)
    assert len(started) >= 4
    if ending == "kill":
        kernel.send_signal(signal.SIGKILL)
    else:
        notebook.manager.restart_kernel()
    eventually(lambda: not any(map(alive, started)))
    assert not list(tmp_path.iterdir())


def test_ten_notebooks_share_a_lab_apart_and_leave_nothing(open_notebook, shared_lab):
    notebooks = [open_notebook(**{URL_VARIABLE: shared_lab}) for _ in range(10)]
    for number, notebook in enumerate(notebooks):
        notebook.run(
            f"%%worker\n@app.task\ndef who():\n    return {number}, redis_client.incr('runs')"
        )
    for number, notebook in enumerate(notebooks):
        assert notebook.run("r = who.delay()\nr.get(timeout=30)") == f"[{number}, 1]"
    foreign = notebooks[0].run("r.id")
    assert notebooks[1].run(f"app.AsyncResult({foreign}).state") == "'PENDING'"
    assert "No task with the id" in notebooks[1].run(f"timeline({foreign})")

    with connect(shared_lab) as client:
        for notebook in notebooks:
            kernel_process(notebook).kill()
        eventually(lambda: not client.scard(NAMESPACES))
        assert list(client.info("keyspace")) == ["db0"]
        assert sorted(client.keys()) == ["retrylab:lent", "retrylab:returned", "retrylab:runner"]
        eventually(lambda: len(client.client_list(_type="pubsub")) == 1)  # the runner alone


def test_redis_is_on_loopback_behind_a_password_that_no_command_line_shows(notebook):
    notebook.run(ADD)
    address = urlsplit(notebook.run(LAB_URL))
    sockets = lab_processes(notebook)["redis"].net_connections()
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    with pytest.raises(redis.AuthenticationError):
        connect(f"redis://127.0.0.1:{address.port}").ping()
    for process in kernel_process(notebook).children(recursive=True):
        assert address.password not in " ".join(process.cmdline())
    with pytest.raises(redis.ResponseError, match="unknown command"):
        connect(address.geturl()).flushall()
    assert "use `flushdb()`" in notebook.error("redis_client.flushall()")


def test_a_live_notebook_says_which_worker_it_has(open_notebook, shared_lab):
    with connect(shared_lab) as client:
        client.hset("retrylab:runner", "celery", "5.0.0")
    described = open_notebook(**{URL_VARIABLE: shared_lab}).run(
        "from retrylab.cells.local_servers import current_runner\ncurrent_runner().describe()"
    )
    assert "a private process on this machine, on Celery 5.0.0. This notebook has" in described


def test_cells_and_experiments_leave_no_sockets_open(open_notebook):
    notebook = open_notebook()
    notebook.run("import gc\nfrom retrylab.grading.experiments import *")
    experiment = f"run_experiments([Experiment({ADD.partition(chr(10))[2]!r}, {CALL_ADD!r})]);"
    open_files = []
    for _ in range(12):
        for cell in (ADD, CALL_ADD, experiment, "gc.collect()"):
            notebook.run(cell)
        open_files.append(kernel_process(notebook).num_fds())
    assert open_files[-1] - open_files[1] < 10  # one leak a round would make ten


def test_the_largest_explorer_runs_under_the_limit_of_open_files_that_macos_sets(folder):
    with contextlib.closing(Kernel(folder)) as kernel:
        kernel.run(
            "from resource import *\nsetrlimit(RLIMIT_NOFILE, (256, getrlimit(RLIMIT_NOFILE)[1]))"
        )
        kernel.run("%load_ext retrylab\nfrom retrylab import explore")
        assert "swallowed" in kernel.run("explore('handler-placement/explorer')")
