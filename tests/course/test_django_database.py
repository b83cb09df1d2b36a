"""Each notebook has a Django database to itself, and none is left behind for long."""

import contextlib
import fcntl

import pytest
from kernels import Kernel
from lessons import solution_of

from retrylab.course._django_database import FOLDER
from retrylab.learner.syllabus import read_syllabus
from retrylab.learner.working_copy import update_copy

OPENING = """\
%load_ext retrylab
import setup_django
from djangocrawler.pages.models import Page
from djangocrawler.pages.tasks import fetch
from retrylab.course.django import empty_database
"""


@pytest.fixture
def folder(tmp_path):
    """Only what the lesson needs, as a learner is given it."""
    edition = tmp_path / "course.toml"
    edition.write_text('title = "Django"\nparts = [{ title = "All", lessons = ["django"] }]')
    update_copy(tmp_path / "my lessons", read_syllabus(tmp_path))
    return tmp_path / "my lessons"


@pytest.fixture
def open_notebook(folder):
    with contextlib.ExitStack() as stack:

        def open_one(**environment):
            kernel = stack.enter_context(contextlib.closing(Kernel(folder, **environment)))
            kernel.run(OPENING)
            return kernel

        yield open_one


def databases(folder):
    return len(list(folder.rglob("*.sqlite3")))


def test_notebooks_have_one_each_and_clear_up_after_a_killed_one(open_notebook, folder):
    first, second = open_notebook(), open_notebook(DJANGO_SETTINGS_MODULE="elsewhere.settings")
    assert "run `empty_database()`" in first.error("Page.objects.count()")
    assert second.run("hasattr(fetch, 'delay_on_commit')") == "True"

    first.run("empty_database(); Page.objects.create()")
    assert second.run("empty_database(); Page.objects.count()") == "0"
    assert first.run("Page.objects.count()") == "1"

    first.close()  # with SIGKILL
    assert databases(folder) == 2
    second.run("empty_database()")
    assert databases(folder) == 1

    second.client.shutdown()
    second.manager.provisioner.process.wait(60)
    assert sorted(path.name for path in (folder / FOLDER).iterdir()) == [".gitignore", ".lock"]


def test_gradings_do_not_pile_up_or_touch_the_notebooks_rows(open_notebook, folder):
    name = "django/keep-the-count"
    solution = f"%%exercise {name}\n{solution_of(name)}"
    notebook = open_notebook()
    notebook.run("empty_database(); Page.objects.create(url='mine')")
    counts = []
    for _ in range(2):
        assert notebook.run(solution).startswith("Solved")
        counts.append(databases(folder))
    assert counts[0] == counts[1]
    assert notebook.run("[page.url for page in Page.objects.all()]") == "['mine']"


WRITERS = """\
%%worker --concurrency 2
import os, setup_django
from django.db import transaction
from djangocrawler.pages.models import Page

@app.task
def count(times):
    for _ in range(times):
        with transaction.atomic():
            page = Page.objects.get(url="counted")
            page.failures += 1
            page.save()
        Page.objects.create(url=os.urandom(8).hex(), text="x" * 500)

@app.task
def exists(url):
    return Page.objects.filter(url=url).exists()

@app.task
def die_in_a_transaction():
    with transaction.atomic():
        Page.objects.create(url="lost")
        os.kill(os.getpid(), 9)
"""


def test_the_notebook_and_the_worker_share_it_without_the_files_locks(open_notebook, folder):
    notebook = open_notebook()
    notebook.run("empty_database(); Page.objects.create(url='counted')")
    notebook.run(WRITERS)

    notebook.run("transaction.set_autocommit(False); Page.objects.create(url='open')")
    # Docker Desktop would hide a lock from the worker, and show it a journal.
    [database] = folder.rglob("*.sqlite3*")
    with database.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert notebook.run("exists.delay('open').get(timeout=60)") == "False"
    notebook.run("transaction.commit(); transaction.set_autocommit(True)")
    assert notebook.run("exists.delay('open').get(timeout=60)") == "True"

    assert "WorkerLostError" in notebook.error("die_in_a_transaction.delay().get(timeout=60)")
    assert notebook.run("exists('lost')") == "False"

    notebook.run("others = [count.delay(20), count.delay(20)]; count(20)")
    notebook.run("for other in others: other.get(timeout=60)")
    totals = "Page.objects.get(url='counted').failures, Page.objects.count()"
    assert notebook.run(totals) == "(60, 62)"
