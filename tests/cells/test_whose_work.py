"""All that a task does belongs to its attempt, and what a hook does goes under the hook's name."""

import pytest
from cells import rows

IN_THREADS = """\
import asyncio, threading
from concurrent.futures import ThreadPoolExecutor
from retrylab.crawler import mark_ok

shared_pool = ThreadPoolExecutor(1)

@app.task
def job(name):
    thread = threading.Thread(target=mark_ok, args=[f"{name}/thread"])
    thread.start()
    thread.join()
    shared_pool.submit(mark_ok, f"{name}/pool").result()
    asyncio.run(asyncio.to_thread(print, f"{name}/asyncio"))
"""


@pytest.mark.parametrize("pool", ["prefork", "solo", "threads", "gevent"])
def test_work_in_threads_belongs_to_the_attempt_that_asked_for_it(notebook, pool):
    notebook.run(f"%%worker -P {pool}\n{IN_THREADS}")
    for name in "ab":
        assert rows(notebook.run(f"timeline(job.delay({name!r}))"))[2:5] == [
            f"marks {name}/thread as ok",
            f"marks {name}/pool as ok",
            f"prints: {name}/asyncio",
        ]


def test_work_in_a_greenlet_does_too(notebook):
    notebook.run(
        "%%worker -P gevent -c 4\nimport gevent\n@app.task\ndef job():\n"
        "    gevent.spawn(redis_client.set, 'from', 'greenlet').get()"
    )
    assert "SET: 'from' is set to 'greenlet'" in notebook.run("timeline(job.delay())")


@pytest.mark.parametrize(("at_import", "in_task"), [("start()", ""), ("", "start()")])
def test_a_helper_thread_serves_the_attempt_that_is_running(notebook, at_import, in_task):
    notebook.run(
        "%%worker -P solo\nimport functools, queue, threading\njobs = queue.Queue()\n"
        "def serve():\n    while True:\n        print(jobs.get())\n        jobs.task_done()\n"
        "start = functools.cache(lambda: threading.Thread(target=serve, daemon=True).start())\n"
        f"{at_import}\n@app.task\ndef job(n):\n    {in_task}\n    jobs.put(n)\n    jobs.join()"
    )
    for number in (1, 2):
        assert f"prints: {number}" in notebook.run(f"timeline(job.delay({number}))")


HOOKS = """\
%%worker
from celery import Task, signals

class Hooked(Task):
    def before_start(self, task_id, args, kwargs):
        if args:
            raise KeyError("too early")
    def on_failure(self, *args):
        redis_client.set("failed", 1)
    def after_return(self, *args):
        print("bye")

@signals.task_prerun.connect
def greet(**_):
    print("hello")

@signals.task_failure.connect
def alert(**_):
    raise OSError("no pager")

@app.task(base=Hooked)
def job(*args):
    raise ValueError("no")
"""


def test_hooks_and_receivers_are_named(notebook):
    notebook.run(HOOKS)
    assert rows(notebook.run("shown = timeline(job.delay())\nshown"))[2:] == [
        "in greet (task_prerun): prints: hello",
        "ValueError: no",
        "ValueError reaches the worker",
        "FAILURE ValueError: no: stored",
        "in on_failure: SET: 'failed' is set to 1",
        "in alert (task_failure): OSError: no pager",
        "in alert (task_failure): OSError reaches the worker",
        "in after_return: prints: bye",
    ]
    assert "Signal handler <function alert at" in notebook.run("print(shown.log)")


def test_an_exception_from_before_start_ends_the_attempt(notebook):
    notebook.run(HOOKS)
    story = notebook.run("timeline(job.delay(1))")
    assert "in before_start: KeyError reaches the worker" in story
    assert "ValueError" not in story


def test_a_project_that_sets_up_its_own_logging_keeps_its_log_and_prints(notebook):
    notebook.run(
        "%%worker\nimport logging\nfrom celery import signals\n"
        "@signals.setup_logging.connect\ndef mine(**_):\n    logging.basicConfig(level='INFO')\n"
        "@app.task\ndef job():\n    print('said', 1)\n    logging.getLogger('shop').info('logged')"
    )
    assert "prints: said 1" in notebook.run("shown = timeline(job.delay())\nshown")
    assert "[INFO] logged" in notebook.run("print(shown.log)")
