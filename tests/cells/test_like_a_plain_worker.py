"""Being watched changes nothing that a task can notice, and a worker's own errors are shown."""

import re

import pytest
from cells import ADD


@pytest.mark.parametrize(
    "body", ["1 / 0", "self.retry(max_retries=0)", "app.AsyncResult('other').get()"]
)
def test_a_stored_traceback_has_none_of_our_frames(notebook, body):
    notebook.run(f"%%worker\n@app.task(bind=True)\ndef job(self):\n    {body}")
    text = notebook.run("r = job.delay()\nr.get(timeout=30, propagate=False)\nprint(r.traceback)")
    files = re.findall(r'File "(.*?)"', text)
    assert "<cell>" in files
    assert all(file == "<cell>" or "/celery/" in file for file in files), files


def test_what_an_except_names_is_evaluated_once(notebook):
    notebook.run(
        "%%worker\n@app.task\ndef job():\n    asked = []\n    try:\n        1 / 0\n"
        "    except asked.append(1) or Exception:\n        return asked"
    )
    assert notebook.run("job.delay().get(timeout=30)") == "[1]"


@pytest.mark.parametrize("core", ["ctrace", "pytrace"])
def test_coverage_counts_a_tasks_lines_while_the_handler_is_still_named(
    open_notebook, folder, core
):
    (folder / "counted.py").write_text(
        "def work(task):\n    try:\n        task.retry()\n    except Exception:\n        return 1\n"
    )
    notebook = open_notebook(COVERAGE_CORE=core)
    notebook.run(
        "%%worker -P solo\nimport coverage, counted\nfrom celery import signals\n"
        "measured = coverage.Coverage(data_file=None)\n"
        "@signals.worker_ready.connect\ndef start(**_):\n    measured.start()\n"
        "@app.task(bind=True)\ndef job(self):\n    counted.work(self)\n"
        "@app.task\ndef lines():\n    return sorted(measured.get_data().lines(counted.__file__))"
    )
    assert "caught at counted.py:4" in notebook.run("timeline(job.delay())")
    assert notebook.run("lines.delay().get(timeout=30)") == "[2, 3, 4, 5]"


def test_a_soft_limit_that_comes_during_our_own_read_still_reaches_the_task(notebook):
    notebook.run(
        """%%worker
import signal
from celery.backends.redis import RedisBackend
class Unlucky(RedisBackend):
    def get(self, key):
        if redis_client.incr("reads of " + key.decode()) == 2:  # the first is Celery's own
            try:
                signal.raise_signal(signal.SIGUSR1)
            except Exception:
                pass
        return super().get(key)
app.conf.result_backend = "cell:Unlucky+redis://"
@app.task(bind=True, ignore_result=True)
def job(self):
    self.update_state(state="PROGRESS")"""
    )
    story = notebook.run("timeline(job.delay())")
    assert "SoftTimeLimitExceeded reaches the worker" in story


# Outside the `try`, the limit's signal is held back, however long the task takes to get there.
BUSY_LOOP = """\
%%worker
import signal
from celery.signals import worker_process_init

@worker_process_init.connect
def hold_back(**_):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

def step(): pass

@app.task(soft_time_limit=0.05)
def job():
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
        for _ in range(10**9): step()
    except Exception:
        hold_back()
"""


def test_a_soft_limit_in_a_busy_loop_is_drawn_with_its_handler(notebook):
    notebook.run(BUSY_LOOP)
    for _ in range(10):  # most arrive inside the trace function
        assert "caught at line 16: except Exception:" in notebook.run("timeline(job.delay())")


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("result_backend = 'db+sqlite:///no/such/folder.db'", "unable to open database file"),
        ("result_backend = 'nonsense://'", "nonsense"),
        ("imports = ['no_such_module']", "No module named 'no_such_module'"),
        ("worker_consumer = 'no_such_module:Consumer'", "No module named 'no_such_module'"),
        ("worker_state_db = '/no/such/folder/state'", "No such file or directory"),
        ("broker_transport_options = {'socket_timeout': 'soon'}", "TypeError"),
    ],
)
def test_a_worker_that_cannot_start_shows_its_own_error(notebook, setting, error):
    assert error in notebook.error(f"{ADD}\napp.conf.{setting}")


def test_a_worker_that_dies_later_shows_its_own_error(notebook):
    notebook.run(
        "%%worker\nfrom celery.worker.request import Request\n"
        "class Broken(Request):\n    def __init__(self, *args, **kwargs):\n        1 / 0\n"
        "@app.task(Request=Broken)\ndef job(): pass"
    )
    assert "The worker died of ZeroDivisionError" in notebook.run("timeline(job.delay())")


def test_a_message_that_a_lost_connection_puts_back_is_drawn_and_waited_for(notebook):
    notebook.run(
        "%%worker\nimport redis\nfrom celery.worker.request import Request\n"
        "class Unlucky(Request):\n    def __init__(self, *args, **kwargs):\n"
        "        if redis_client.incr('connections') == 1:\n"
        "            raise redis.ConnectionError\n"
        "        super().__init__(*args, **kwargs)\n"
        "@app.task(Request=Unlucky)\ndef job(): pass"
    )
    story = notebook.run("timeline(job.delay())")
    assert re.search("the connection has closed: .* is put back", story)
    assert "SUCCESS None: stored" in story
    assert "cut short" not in story


def test_a_worker_that_refuses_to_start_says_why(notebook):
    refuse = (
        "\nfrom celery import exceptions\nfrom celery.apps.worker import Worker\n"
        "class Strict(Worker):\n    def on_before_init(self, **_):\n"
        "        raise exceptions.SecurityError('not as root')\n"
        "app.Worker = app.subclass_with_self(Strict)"
    )
    assert "not as root" in notebook.error(ADD + refuse)


UNNOTICED = """\
%%worker
import dataclasses, logging, weakref
from concurrent.futures import ThreadPoolExecutor

@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    pass

class Unprintable:
    def __str__(self):
        return self.missing

def fail(error, held=None):
    raise error()

@app.task
def logs():
    logging.getLogger("shop").warning("%s", Unprintable())
    return True

@app.task
def freezes():
    with ThreadPoolExecutor() as pool:
        return type(pool.submit(fail, Frozen).exception()) is Frozen

@app.task
def frees():
    held = [Unprintable()]
    alive = weakref.ref(held[0])
    try:
        fail(KeyError, held.pop())
    except KeyError:
        pass
    return alive() is None
"""


@pytest.mark.parametrize("task", ["logs", "freezes", "frees"])
def test_a_task_does_not_notice_that_it_is_watched(notebook, task):
    notebook.run(UNNOTICED)
    assert notebook.run(f"{task}.delay().get(timeout=30)") == "True"
