"""The recorder needs no lab: it writes to any sink from a stock `celery worker`, and comes off."""

import subprocess
import sys

from retrylab.cells.local_servers import LocalServers
from retrylab.draw.timeline import Timeline
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

TASKS = """\
import os, sys
from celery import Celery
from retrylab.record.watch import watch_worker

class FileSink:
    def write(self, scope, events):
        with open("events.jsonl", "a") as file:
            file.write("".join(event.to_json() + "\\n" for event in events))

app = Celery("tasks", broker=os.environ["URL"], backend=os.environ["URL"])
if "worker" in sys.argv:
    watch_worker(FileSink())

@app.task(bind=True)
def job(self):
    try:
        if not self.request.retries:
            raise self.retry(countdown=0.1)
    except Exception:
        return "gave up"

@app.task
def lab_modules():
    return [name for name in sys.modules if name.startswith(("retrylab.servers", "retrylab.crawler"))]
"""  # noqa: E501
CALLER = """\
import tasks
tasks.job.delay().get(timeout=60)
print(tasks.lab_modules.apply_async(countdown=0.2).get(timeout=60))
"""
UNDO = """\
import gc, logging, sys, threading, types
from celery import Celery, signals
from retrylab.record.watch import watch_worker

def everything():
    owners = [o for o in gc.get_objects() if type(o) in (type, types.ModuleType)] + [sys.stdout]
    code = {(id(o), k): v for o in owners for k, v in vars(o).items() if callable(v)}
    receivers = [list(getattr(signals, name).receivers) for name in signals.__all__]
    return code, receivers, sys.gettrace()

watch_worker(None).close()  # so that all that it imports is there
before = everything()
with watch_worker(None):
    assert everything() != before
assert everything() == before
"""


def test_a_swallowed_retry_is_drawn_from_a_stock_worker(tmp_path, monkeypatch):
    (tmp_path / "tasks.py").write_text(TASKS)
    servers = LocalServers()
    try:
        monkeypatch.setenv("URL", f"{servers.start()}/1")
        command = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "--concurrency=1"]
        with subprocess.Popen([*command, "--without-mingle"], cwd=tmp_path) as worker:
            try:
                printed = subprocess.check_output([sys.executable, "-c", CALLER], cwd=tmp_path)
            finally:
                worker.terminate()
    finally:
        servers.stop()
    assert printed.strip() == b"[]"
    events = map(ev.from_json, (tmp_path / "events.jsonl").read_text().splitlines())
    story = repr(Timeline(Trace(list(events))))
    assert "caught at tasks.py:19: except Exception:" in story
    assert "SUCCESS None: dropped" in story


def test_closing_it_leaves_every_function_and_signal_as_it_was():
    subprocess.run([sys.executable, "-c", UNDO], check=True)
