"""What "Stopping a worker" says of `REMAP_SIGTERM`, on plain workers."""

import celery
import pytest
from plain_worker.scene import Scene, play

pytestmark = pytest.mark.skipif(celery.VERSION < (5, 6), reason="Earlier releases differ")

TASKS = """\
from celery import signals

app.conf.update(worker_soft_shutdown_timeout={timeout}, task_acks_late={acks_late})

@app.task
def fetch(url):
    site.get(url)

@signals.task_failure.connect
def alert(**_):
    redis_client.incr("alerts")
"""
BEGIN = """\
os.environ["REMAP_SIGTERM"] = "SIGQUIT"
site.script(URL, "hold", "ok")
old, result = start_worker(), fetch.delay(URL)
site.wait_until_held(URL)
old.terminate()
"""
TIME_RUNS_OUT = """\
old.wait(SECONDS)
start_worker()
fetch.delay("behind whatever was put back").get(timeout=SECONDS)
"""
SECOND_SIGNAL = """\
wait_until(lambda: "Initiating Soft Shutdown" in open("worker1.log").read())
old.terminate()
wait_until(lambda: state_of(result) != "PENDING")
"""
END = "print(state_of(result), site.requests(URL), redis_client.get('alerts'))"


def test_a_soft_shutdown_loses_a_task_with_no_alert_unless_it_has_acks_late(tmp_path):
    scenes = [
        Scene(TASKS.format(timeout=timeout, acks_late=acks_late), BEGIN + then + END)
        for timeout, acks_late, then in [
            (0.2, False, TIME_RUNS_OUT),
            (0.2, True, TIME_RUNS_OUT),
            (3600, False, SECOND_SIGNAL),
        ]
    ]
    assert play(scenes, tmp_path) == ["RETRY 1 None\n", "SUCCESS 2 None\n", "RETRY 1 None\n"]
