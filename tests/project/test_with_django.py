"""Under a Django test, the worker uses the test database, or refuses with the remedy."""

import pytest
from projects import SPAWN, make_django_project, passes, run, write

HEAD = """\
import contextlib, os, pytest
from django.db import transaction
from django.core import mail
from django.test import SimpleTestCase, TestCase, TransactionTestCase
from django_celery_results.models import TaskResult
from retrylab import real_worker, timeline
from mysite.celery import app
from orders.models import Order
from orders.tasks import charge
from orders.more import setting

POOL = os.environ.get("POOL")

def charges():
    order = Order.objects.create(pk=1)
    with real_worker(app, pool=POOL):
        result = charge.apply_async([order.pk], countdown=600)
        result.get(timeout=60)
        assert timeline(result).attempts == 1
        assert "locmem" in setting.delay("EMAIL_BACKEND").get(timeout=60)
    assert Order.objects.get().receipt == "from the real gateway"
    assert TaskResult.objects.get(task_id=result.id).status == "SUCCESS"
    assert app.conf.task_always_eager

def is_barred():
    with real_worker(app, pool=POOL):
        story = repr(timeline(charge.delay(1)))
    assert "returns" not in story and "reaches the worker" in story, story
"""
FILES = {
    "orders/more.py": """\
from celery import shared_task
from django.conf import settings

@shared_task
def setting(name):
    return getattr(settings, name)
""",
    "test_marks.py": f"""{HEAD}
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("again", range(2))
def test_committed(again):
    charges()

@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("how", ["a cursor", "a transaction", "a commit"])
def test_the_first_send_comes_from(how):
    with real_worker(app, pool=POOL):
        Order.objects.bulk_create([Order() for _ in range(3)])
        for _ in Order.objects.iterator(1) if how == "a cursor" else range(3):
            with contextlib.nullcontext() if how == "a cursor" else transaction.atomic():
                send = setting.delay_on_commit if how == "a commit" else setting.delay
                send("DEBUG")
        Order.objects.count()
        assert timeline().attempts == 3

@pytest.mark.django_db
def test_in_a_transaction():
    charges()

def test_unmarked():
    is_barred()

@pytest.fixture(scope="module")
def early():
    with real_worker(app, pool=POOL):
        yield

@pytest.mark.django_db(transaction=True)
def test_early_fixture(early):
    charge.delay(Order.objects.create().pk).get(timeout=60)

@pytest.mark.django_db
def test_transaction_after_the_fixture(early):
    charge.delay(1)
""",
    "cases.py": f"""{HEAD}
class Committed(TransactionTestCase):
    def test(self):
        charges()

class InATransaction(TestCase):
    def test(self):
        charges()

class Simple(SimpleTestCase):
    def test(self):
        is_barred()
""",
}
PYTEST = "python -m pytest --ds mysite.settings test_marks.py -k "
MANAGE = "python -m django test --settings mysite.settings cases."
PREFORK = {"POOL": "prefork", "TEST_DATABASE": "test.sqlite3"}
WORKERS = {"thread": {}, "forked": PREFORK, "spawned": PREFORK | SPAWN}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("django")
    make_django_project(folder)
    write(folder, FILES)
    return folder


@pytest.fixture
def project(folder):
    developers = (folder / "dev.sqlite3").read_bytes()
    yield folder
    assert (folder / "dev.sqlite3").read_bytes() == developers


@pytest.mark.parametrize("worker", WORKERS)
@pytest.mark.parametrize(
    "command",
    [PYTEST + "committed", PYTEST + "unmarked", MANAGE + "Committed", MANAGE + "Simple"],
    ids=lambda command: command.split()[-1],
)
def test_the_developers_database_is_never_used(project, command, worker):
    passes(project, command, **WORKERS[worker])


def test_settings_that_cannot_reach_a_spawned_worker_are_refused(project):
    odd = "from mysite.settings import *\nDATABASES['default']['HOOK'] = lambda: None\n"
    write(project, {"odd.py": odd})
    command = PYTEST.replace("mysite.settings", "odd") + "committed"
    assert "DATABASES cannot be pickled" in run(project, command, **WORKERS["spawned"])[1]


def test_a_prefork_worker_leaves_the_tests_connection_working(project):
    assert "3 passed" in passes(project, PYTEST + "first_send", **PREFORK)


def test_one_tests_ban_does_not_outlast_it(project):
    passes(project, f"{MANAGE}Simple cases.Committed")


def test_it_works_under_xdist_and_from_a_fixture(project):
    assert "3 passed" in passes(project, PYTEST + "'committed or early_fixture' -n 2")


@pytest.mark.parametrize(
    ("command", "environment", "remedy"),
    [
        (PYTEST + "in_a_transaction", {}, "transaction=True"),
        (PYTEST + "after_the_fixture", {}, "transaction=True"),
        (MANAGE + "InATransaction", {}, "TransactionTestCase"),
        (PYTEST + "committed", {"POOL": "prefork"}, "give the test database a file"),
        (PYTEST + "early_fixture", PREFORK, "started before this test's database"),
    ],
)
def test_a_worker_that_could_not_see_the_rows_refuses(project, command, environment, remedy):
    status, printed = run(project, command, **environment)
    assert status == 1
    assert any("LabError" in line and remedy in line for line in printed.splitlines()), printed
