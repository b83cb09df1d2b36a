"""Writes to any backend show as stored, dropped or replacing another, and reads come after them."""

from importlib.metadata import version

import pytest
from cells import ADD, SWALLOWING_FETCH, rows
from django_project import make_project
from packaging.version import Version

SWALLOW = "site.script('u', 'down', 'ok')\nresult = fetch.delay('u')\ntimeline(result)"
# Before 5.7, SQLAlchemy let a later write replace a SUCCESS.
ON_SQL = "dropped" if Version(version("celery")) >= Version("5.7") else "stored, replacing"
SUBCLASS = """\
from celery.backends.redis import RedisBackend
class Mine(RedisBackend):
    def _store_result(self, task_id, result, state, *args, **kwargs):
        {}
app.conf.result_backend = "cell:Mine+redis://localhost:6379/0"
"""


@pytest.mark.parametrize(
    ("setting", "second_write"),
    [
        ("", "dropped"),
        ("app.conf.result_backend = 'db+sqlite:///results.db'\n", ON_SQL),
        ("app.conf.result_backend = 'file://' + __import__('os').getcwd()\n", "dropped"),
        ("app.conf.result_backend = 'rpc://'\n", "stored in the caller's reply queue"),
        (
            SUBCLASS.format(
                "self.forget(task_id)\n        "
                "super()._store_result(task_id, result, state, *args, **kwargs)"
            ),
            "stored, replacing SUCCESS 'gave up'",
        ),
    ],
    ids=["redis", "sqlalchemy", "file", "rpc", "a subclass that overwrites"],
)
def test_a_swallowed_retrys_second_write(notebook, setting, second_write):
    notebook.run(f"%%worker\n{setting}{SWALLOWING_FETCH}")
    writes = [row for row in rows(notebook.run(SWALLOW)) if row.startswith("SUCCESS")]
    assert writes[0].startswith("SUCCESS 'gave up': stored")
    assert writes[1].startswith(f"SUCCESS 'done': {second_write}")
    kept = "'done'" if "replacing" in second_write else "'gave up'"
    assert notebook.run("result.get(timeout=30)") == kept  # the timeline has used up no reply
    assert f"backend says:     SUCCESS {kept}" in notebook.run("timeline(result)")


def test_django_db_replaces_a_result(open_notebook, tmp_path):
    notebook = open_notebook()
    notebook.run(f"%%worker\n{make_project(tmp_path)}")
    story = notebook.run("timeline(charge.delay())")
    assert "SUCCESS 'charged': stored, replacing SUCCESS 'gave up'" in story
    assert "backend says:     SUCCESS 'charged'" in story


def test_a_subclass_is_kept_and_may_drop_a_first_write(notebook):
    notebook.run(ADD + "\n" + SUBCLASS.format("pass"))
    assert notebook.run("type(app.backend).__name__") == "'Mine'"
    assert "SUCCESS 5: dropped" in notebook.run("timeline(add.delay(2, 3))")


def test_progress_that_repeats_is_stored_each_time(notebook):
    notebook.run(
        "%%worker\n@app.task(bind=True)\ndef job(self):\n"
        "    for _ in 'ab':\n        self.update_state(state='PROGRESS', meta={'done': (1, 2)})"
    )
    assert (
        rows(notebook.run("timeline(job.delay())")).count("PROGRESS {'done': (1, 2)}: stored") == 2
    )


@pytest.mark.parametrize(
    "spoil",
    [
        "self.update_state(state='FAILURE', meta={'why': 'mine'})",
        "redis_client.set(f'celery-task-meta-{self.request.id}', 'not JSON')",
    ],
)
def test_a_value_that_cannot_be_read_is_a_line_in_the_picture(notebook, spoil):
    notebook.run(
        "%%worker\nfrom celery.exceptions import Ignore\n"
        f"@app.task(bind=True)\ndef job(self):\n    {spoil}\n    raise Ignore"
    )
    assert "backend says:     cannot be read: " in notebook.run("timeline(job.delay())")


def test_a_backend_that_has_gone_is_a_line_in_the_picture(notebook):
    notebook.run(ADD + "\napp.conf.result_backend = 'db+sqlite:///gone.db'")
    notebook.run("result = add.delay(2, 3)\ntimeline(result);")
    story = notebook.run("open('gone.db', 'w').write('x' * 9999)\ntimeline(result)")
    assert "backend says:     cannot be read: DatabaseError" in story


def test_a_forgotten_result_was_stored_all_the_same(notebook):
    notebook.run(ADD)
    story = notebook.run("r = add.delay(2, 3)\nr.get(timeout=30)\nr.forget()\ntimeline(r)")
    assert rows(story)[-3:] == ["SUCCESS 5: stored", "get() returned 5", "forget() on add"]


@pytest.mark.parametrize("backend", ["redis://", "db+sqlite:///polled.db"])
@pytest.mark.parametrize(
    "wait",
    [
        "while not first.ready(): pass",
        "while first.state != 'SUCCESS': pass",
        "while first.result is None: pass",
        "app.ResultSet([first]).join(timeout=30, interval=0.01)",
    ],
)
def test_what_follows_a_poll_is_drawn_after_the_write_that_it_saw(notebook, backend, wait):
    notebook.run(ADD + f"\napp.conf.result_backend = {backend!r}")
    told = rows(notebook.run(f"first = add.delay(1, 1)\n{wait}\ntimeline(first, add.delay(2, 2))"))
    assert told.index("SUCCESS 2: stored") < told.index("add(2, 2) as #2")
