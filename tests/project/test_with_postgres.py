"""Under `real_worker`, no result reaches the project's PostgreSQL, except in its test database."""

from urllib.parse import urlsplit

import pytest
from celery import Celery
from own_servers import query, tables_in, users_postgres
from projects import DJANGO, SPAWN, passes, run, write

from retrylab import outage, real_worker

WORKERS = [{"POOL": "solo"}, {"POOL": "prefork"}, {"POOL": "prefork", **SPAWN}]
on_each_worker = pytest.mark.parametrize("worker", WORKERS, ids=["thread", "fork", "spawn"])


@pytest.fixture(scope="module")
def theirs():
    with users_postgres() as url:
        yield url


def plus(x, y):
    return x + y


def project(**settings):
    app = Celery(broker="redis://localhost:1", set_as_current=False)
    app.conf.update(settings)
    return app, app.task(plus, name="add", shared=False, lazy=False)


@pytest.mark.parametrize("pool", ["solo", "prefork"])
def test_sqlalchemy_goes_to_the_lab_and_so_does_a_handle_after_the_block(theirs, pool):
    app, add = project(result_backend=f"db+{theirs}")
    with real_worker(app, pool=pool, keep=[theirs]):
        result = add.delay(2, 3)
        assert result.get(timeout=30) == 5
        with outage("backend"), pytest.raises(Exception, match=r"Connection refused|failed to"):
            app.AsyncResult(result.id).forget()
        handle = app.AsyncResult(result.id)
    assert handle.state == "SUCCESS"
    handle.forget()
    assert tables_in(theirs) == []


def test_no_other_way_to_name_their_server_reaches_it(theirs, monkeypatch):
    from sqlalchemy import event

    def send_to_theirs(engine):
        event.listen(engine, "do_connect", lambda _, __, ___, named: named.update(port=port))

    port = urlsplit(theirs).port
    monkeypatch.setenv("PGSSLMODE", "require")
    app, add = project(
        result_backend="database",
        database_url=theirs,
        database_engine_options={"connect_args": {"port": port}},
        database_engine_callback=send_to_theirs,
    )
    with real_worker(app):
        assert add.delay(2, 3).get(timeout=30) == 5
    monkeypatch.undo()
    assert tables_in(theirs) == []


def test_a_backend_that_is_older_than_the_block_goes_to_the_lab_until_it_ends(theirs):
    query(theirs, "CREATE DATABASE older")
    url = theirs.removesuffix("postgres") + "older"
    app, add = project(result_backend=f"db+{url}")
    add.backend = app.backend
    add.backend.store_result("before", 1, "SUCCESS")
    with real_worker(app):
        result = add.delay(2, 3)
        assert result.get(timeout=30) == 5
        add.backend.forget("before")
        handle = add.AsyncResult(result.id)
    assert handle.state == "SUCCESS"
    add.backend.store_result("after", 1, "SUCCESS")
    assert query(url, "SELECT task_id FROM celery_taskmeta ORDER BY id") == ["before", "after"]


ON_POSTGRES = """
DATABASES["default"] = dict(
    ENGINE="django.db.backends.postgresql", NAME="test_shop",
    HOST={0.hostname!r}, PORT={0.port}, USER={0.username!r}, PASSWORD={0.password!r},
)
"""
HEAD = """\
import os, django, pytest, mysite
django.setup()
from celery import chord
from django.db import connection, connections
from django_celery_results.models import TaskResult
from retrylab import outage, real_worker
from orders.models import Order
from orders.tasks import charge

def charges():
    order = Order.objects.create()
    result = chord([charge.si(order.pk)])(charge.si(order.pk))
    result.get(timeout=60)
    assert Order.objects.get(pk=order.pk).receipt == "from the real gateway"
    assert TaskResult.objects.get(task_id=result.id).status == "SUCCESS"
"""
FILES = {
    "script.py": f"""{HEAD}
if __name__ == "__main__":
    for _ in range(2):
        with real_worker(mysite.celery_app, pool=os.environ["POOL"]):
            charges()
            with outage("backend"), pytest.raises(django.db.OperationalError):
                TaskResult.objects.count()
        assert list(connections) == ["default"]
""",
    "handles.py": f"""{HEAD}
from celery import group
from retrylab import timeline
from retrylab.errors import LabError

app, order = mysite.celery_app, Order.objects.create()
older = app.backend
with real_worker(app):
    unused = app.AsyncResult("unused")
assert unused.state == "PENDING"
with real_worker(app, pool=os.environ["POOL"]):
    result, several = charge.delay(order.pk), group([charge.si(order.pk)])()
    timeline([result, several])
    empty = app.GroupResult("empty", [])
    with_older_backend = app.AsyncResult(result.id, backend=older)
    with pytest.raises(LabError, match="deleted when the next"):
        unused.forget()
assert (result.state, with_older_backend.state) == ("SUCCESS", "SUCCESS")
assert several.get(timeout=5) == [result.get(timeout=5)]
assert timeline(result).problems == []
several.save()
empty.save()
assert several.backend.restore_group(several.id) == several
assert not TaskResult.objects.exists()
assert app.AsyncResult(result.id).state == older.get_state(result.id) == "PENDING"
assert app.GroupResult.restore(several.id) is None
result.forget()
assert result.state == "PENDING"
assert list(connections) == ["default"]
""",
    "idle_outage.py": """\
import os, django, mysite
from celery import Celery
from retrylab import outage, real_worker, timeline
django.setup()
module = os.environ.pop("DJANGO_SETTINGS_MODULE")
without_the_fixup = Celery(broker="redis://localhost:1", backend="django-db")
os.environ["DJANGO_SETTINGS_MODULE"] = module

def one():
    return 1

for app in (mysite.celery_app, without_the_fixup):
    task = app.task(one, shared=False)
    with real_worker(app, pool=os.environ["POOL"]):
        timeline(task.delay())
        with outage("backend"):
            pass
        print(timeline(task.delay()), "\\nEND")
""",
    "test_orders.py": f"""{HEAD}
@pytest.mark.django_db(transaction=True)
def test_on_the_test_database():
    with real_worker(mysite.celery_app, pool=os.environ["POOL"]) as lab:
        charges()
        assert not lab.namespace.postgres.last_url
    assert connection.settings_dict["NAME"] == "test_test_shop"
    assert TaskResult.objects.count() == 2
""",
}


@pytest.fixture(scope="module")
def shop(theirs, tmp_path_factory):
    """Its folder, and the URL of its real database, which has a name like a test database's."""
    folder = tmp_path_factory.mktemp("shop")
    settings = DJANGO["mysite/settings.py"] + ON_POSTGRES.format(urlsplit(theirs))
    write(folder, DJANGO | FILES | {"mysite/settings.py": settings})
    query(theirs, "CREATE DATABASE test_shop")
    passes(folder, "python -m django migrate --run-syncdb --settings=mysite.settings")
    return folder, theirs.removesuffix("postgres") + "test_shop"


@on_each_worker
def test_django_db_goes_to_the_lab_and_the_models_stay(shop, worker):
    folder, url = shop
    query(url, "DELETE FROM orders_order")
    passes(folder, "python script.py", **worker)
    assert query(url, "SELECT receipt FROM orders_order") == ["from the real gateway"] * 2
    for table in ("taskresult", "chordcounter"):  # an id is used up even by a row that has gone
        assert query(url, f"SELECT is_called FROM django_celery_results_{table}_id_seq") == [False]


@pytest.mark.parametrize("pool", ["solo", "prefork"])
def test_handles_of_django_db_stay_in_the_lab_and_new_ones_do_not(shop, pool):
    folder, url = shop
    passes(folder, "python handles.py", POOL=pool)
    assert query(url, "SELECT is_called FROM django_celery_results_groupresult_id_seq") == [False]


@pytest.mark.parametrize(
    ("pool", "harm"),
    [("solo", "dies of OperationalError"), ("prefork", "OperationalError: stored")],
)
def test_only_celerys_django_fixup_gets_a_worker_over_an_idle_outage(shop, pool, harm):
    """A plain `celery worker` does the same, in each of the four cases."""
    status, printed = run(shop[0], "python idle_outage.py", POOL=pool)
    assert status == 0, printed
    with_it, without, _ = printed.split("\nEND")
    assert "SUCCESS 1: stored" in with_it
    assert "DJANGO_SETTINGS_MODULE" not in with_it
    assert harm in without
    assert "DJANGO_SETTINGS_MODULE was not set" in without
    assert "has not ended" not in without


def test_a_handle_of_django_cache_on_redis_stays_in_the_lab(shop):
    cache = {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": "redis://localhost:1/3",
        "KEY_PREFIX": "shop",
        "OPTIONS": {"username": "shop", "password": "theirs"},
    }
    settings = f"CACHES = {dict(default=cache)}\nCELERY_RESULT_BACKEND = 'django-cache'"
    script = f"""{HEAD}
with real_worker(mysite.celery_app):
    result = charge.delay(Order.objects.create().pk)
    result.get(timeout=60)
    handle = charge.AsyncResult(result.id)
assert handle.backend.get_task_meta(handle.id, cache=False)["status"] == "SUCCESS"
"""
    write(shop[0], {"on_redis.py": f"from mysite.settings import *\n{settings}", "read.py": script})
    passes(shop[0], "python read.py", DJANGO_SETTINGS_MODULE="on_redis")


def test_results_in_a_database_cache_are_refused(shop):
    cache = {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "cached"}
    settings = f"CACHES = {dict(default=cache)}\nCELERY_RESULT_BACKEND = 'django-cache'"
    write(shop[0], {"cached.py": f"from mysite.settings import *\n{settings}"})
    status, printed = run(shop[0], "python script.py", POOL="solo", DJANGO_SETTINGS_MODULE="cached")
    assert status == 1
    assert "would write to the table cached in your own PostgreSQL" in printed


@on_each_worker
def test_a_test_database_keeps_its_results(shop, worker):
    passes(shop[0], "python -m pytest --ds=mysite.settings", **worker)
