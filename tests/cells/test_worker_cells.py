"""%%worker runs whatever a learner types."""

import os
import socket

import pytest
from cells import ADD, CALL_ADD, SWALLOWING_FETCH


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("", "fork"),
        ("--pool gevent", "fork"),
        ("-P threads", "fork"),
        ("-P solo", ""),
        ("", "spawn"),
    ],
)
def test_every_pool_and_start_method_tells_the_same_story(notebook_with, options, method):
    notebook = notebook_with(RETRYLAB_START_METHOD=method)
    notebook.run(f"%%worker {options}\n{SWALLOWING_FETCH}")
    story = notebook.run("site.script('u', 'down', 'ok')\ntimeline(fetch.delay('u'))")
    assert "caught at line 13: except Exception:" in story
    assert "retry in 0.5 s" in story
    assert "SUCCESS 'done': dropped" in story


def test_spawn_really_spawns_the_pools_children(notebook_with):
    notebook = notebook_with(RETRYLAB_START_METHOD="spawn")
    notebook.run(
        "%%worker -c 2\nimport os\nIMPORTED_BY = os.getpid()\n"
        "@app.task\ndef fresh():\n    return os.getpid() == IMPORTED_BY\nfresh.delay()"
    )
    assert notebook.run("fresh.delay().get(timeout=30)") == "True"


def test_two_pool_processes_run_side_by_side(notebook):
    notebook.run(f"%%worker --concurrency 2\n{SWALLOWING_FETCH}")
    story = notebook.run(
        "site.script('u', 'hold')\na, b = fetch.delay('u'), fetch.delay('u')\n"
        "site.wait_until_held('u', requests=2)\ntimeline(a, b)"
    )
    assert story.count("is waiting for the site") == 2
    assert notebook.run("site.release('u')\nb.get(timeout=30)") == "'done'"


def test_a_module_in_the_folder_is_traced_and_its_edits_are_seen(open_notebook, folder):
    notebook = open_notebook(PYTHONDONTWRITEBYTECODE="")
    module = "from celery import shared_task\n@shared_task\ndef run():\n    return {}\n"
    (folder / "mine.py").write_text(module.format("1 / 0"))
    notebook.run("%%worker\nfrom mine import run")
    assert "raised at mine.py:4: return 1 / 0" in notebook.run("timeline(run.delay())")
    before = (folder / "mine.py").stat()
    (folder / "mine.py").write_text(module.format("1 / 1"))
    os.utime(folder / "mine.py", ns=(before.st_atime_ns, before.st_mtime_ns))  # the same second
    notebook.run("%%worker\nfrom mine import run")
    assert notebook.run("run.delay().get(timeout=30)") == "1.0"


def test_tasks_call_tasks_and_print(notebook):
    notebook.run(
        "%%worker\n@app.task\ndef inner(x):\n    print('got', x)\n"
        "@app.task\ndef outer():\n    inner(1)\n    inner.delay(2)"
    )
    story = notebook.run("timeline(outer.delay())")
    assert story.index("prints: got 1") < story.index("inner, attempt 1") < story.index("got 2")
    assert "attempts:         2" in story


def test_settings_apply_and_do_not_outlive_their_cell(notebook):
    notebook.run(ADD + "\napp.conf.task_ignore_result = True")
    assert "backend says:     PENDING" in notebook.run("timeline(add.delay(2, 3))")
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"


def test_a_far_off_retry_is_shown_as_scheduled_and_never_reaches_the_next_worker(notebook):
    notebook.run("%%worker\n@app.task(bind=True)\ndef later(self):\n    self.retry()")
    assert "attempt 2 is scheduled, 180 s" in notebook.run("r = later.delay()\ntimeline(r)")
    notebook.run(ADD)
    assert "discarded when the worker was replaced" in notebook.run("timeline(r)")
    assert notebook.run("redis_client.exists('unacked', 'celery')") == "0"


def test_delay_inside_the_cell_publishes_one_message(notebook):
    printed = notebook.run(
        "%%worker\n@app.task\ndef count():\n    return redis_client.incr('runs')\n"
        "result = count.delay()\nprint(result.get(timeout=30))\n@app.task\ndef after(): return 7"
    )
    assert printed == "1"
    assert notebook.run("count.delay().get(timeout=30), after.delay().get(timeout=30)") == "(2, 7)"


def test_a_task_from_a_replaced_cell_names_that_cell(notebook):
    notebook.run(ADD)
    number = int(notebook.run("old = add.delay(2, 3)\nold.get(timeout=30)\nlen(In) - 2"))
    notebook.run("%%worker\n@app.task\ndef other(): pass")
    assert f"add comes from the %%worker cell that ran as [{number}]" in notebook.error(CALL_ADD)
    assert notebook.run("app.AsyncResult(old.id).result") == "5"
    assert "SUCCESS 5: stored" in notebook.run("timeline(old)")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("%%worker\nx = 1\ndef broken(:\n    pass", "Cell, line 3"),
        ("%%worker\n\nimport no_such_module", "Cell, line 3\n    import no_such_module"),
        ("%%worker\nprint(In)", "a module of its own"),
        ("%%worker\nraise SystemExit", "Cell, line 2"),
        ("%%worker --concurency 2\npass", "--concurency"),
        ("%%worker --pool bogus\npass", "'bogus'"),
        ("%%worker -c many\npass", "many"),
        ("%%worker -c 500\npass", "at most 16"),
        ("%%worker --detach\npass", "--detach"),
        ("%%worker '$(ls)\npass", "%%worker '$(ls)"),
    ],
)
def test_a_mistake_is_shown_at_its_line_and_the_last_worker_stays(notebook, cell, expected):
    notebook.run(ADD)
    shown = notebook.error(cell)
    assert expected in shown
    assert "retrylab" not in shown
    assert notebook.run(CALL_ADD) == "5"


def test_an_error_that_only_the_worker_meets_is_shown_at_its_line(notebook):
    shown = notebook.error("%%worker\nimport sys\nsys.modules['ipykernel']")
    assert "Cell, line 3" in shown
    assert "KeyError: 'ipykernel'" in shown


def test_what_json_cannot_hold_gets_celerys_error_and_sends_nothing(notebook):
    notebook.run(ADD)
    assert "EncodeError" in notebook.error("add.apply_async((object(), 1), task_id='mine')")
    assert "No task with the id mine" in notebook.run("timeline('mine')")
    notebook.run("%%worker\n@app.task\ndef odd():\n    return object")
    assert "FAILURE EncodeError: Object of type type" in notebook.run("timeline(odd.delay())")


def test_timeline_refuses_what_is_no_result(notebook):
    assert "or its id, not 5." in notebook.error("timeline(5)")


def test_markup_from_a_task_stays_text(notebook):
    notebook.run(
        "%%worker\n@app.task\ndef echo(text):\n    print(text)\n    redis_client.set(text, 1)\n"
        "    try:\n        raise ValueError(text)  # <script>\n    except ValueError:\n"
        "        return text"
    )
    [output] = notebook.outputs("timeline(echo.delay('</pre><script>alert(1)</script>'))")
    assert "<script" not in output.data["text/html"]
    assert "&lt;/pre&gt;&lt;script&gt;alert(1)" in output.data["text/html"]


def test_a_pasted_address_runs_in_the_lab_and_is_never_dialled(open_notebook):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"redis://localhost:{decoy.getsockname()[1]}"
        notebook = open_notebook(CELERY_BROKER_URL=f"{url}/0")
        notebook.run(
            f"%%worker\nfrom celery import Celery\n"
            f"celery = Celery('proj', broker='{url}/0', backend='{url}/1')\n"
            "@celery.task\ndef add(x, y):\n    return x + y"
        )
        assert notebook.run(CALL_ADD) == "5"
        assert notebook.run("celery.backend.client.exists('_kombu.binding.celery')") == "0"
        assert notebook.run("celery.conf.result_backend") == f"'{url}/1'"
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


def test_an_absent_backend_stays_absent(notebook):
    notebook.run(
        "%%worker\nfrom celery import Celery\napp = Celery(broker='redis://')\n"
        "@app.task\ndef add(x, y):\n    return x + y"
    )
    assert "No result backend is configured" in notebook.error(CALL_ADD)
    assert "none is configured" in notebook.run("timeline(add.delay(2, 3))")


def test_another_kind_of_broker_is_refused(notebook):
    cell = "%%worker\nfrom celery import Celery\napp = Celery(broker='sqs://127.0.0.1:1')"
    assert "brokers are Redis and RabbitMQ, not sqs" in notebook.error(cell)


def test_addresses_in_the_learners_shell_are_not_used(open_notebook, tmp_path):
    backend = f"file://{tmp_path}"
    notebook = open_notebook(CELERY_BROKER_URL="amqp://127.0.0.1:1", CELERY_RESULT_BACKEND=backend)
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"
    assert not list(tmp_path.iterdir())


def test_a_future_import_holds_for_the_whole_cell(notebook):
    notebook.run(
        "%%worker\nfrom __future__ import annotations\n"
        "@app.task\ndef add(x: NotYet, y: NotYet):\n    return x + y"
    )
    assert notebook.run(CALL_ADD) == "5"


def test_a_worker_can_log_at_debug_level(notebook):
    notebook.run(ADD.replace("%%worker", "%%worker --loglevel DEBUG --logfile debug.log"))
    assert "SUCCESS 5: stored" in notebook.run("timeline(add.delay(2, 3))")
