"""A result backend on PostgreSQL gets a real one, which is private, and ends with the lab."""

import ast
import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
from _jupyter import wait_for
from cells import ADD, CALL_ADD
from own_servers import query, tables_in, users_postgres

SERVER = "from retrylab.servers.sink import current_namespace; current_namespace().postgres"
ON_DJANGO = """
import django
from django.conf import settings

if not settings.configured:
    settings.configure(INSTALLED_APPS=["django_celery_results"], DATABASES={{"default": {}}})
    django.setup()
app.conf.result_backend = "django-db"
"""
STATE = """
try:
    print(app.AsyncResult(result.id).state)
except Exception as error:
    print(type(error).__name__)
"""


@pytest.fixture(scope="module")
def theirs():
    with users_postgres() as url:
        yield url


def cell_for(backend, url):
    if backend == "SQLAlchemy":
        return f"{ADD}\napp.conf.result_backend = 'db+{url}'"
    parts = urlsplit(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "lab"}
    database |= {"HOST": parts.hostname, "PORT": parts.port, "PASSWORD": parts.password}
    return ADD + ON_DJANGO.format(database)


@pytest.fixture
def lab(notebook, theirs):
    notebook.run(cell_for("SQLAlchemy", theirs))
    return notebook


def url_of(kernel):
    return ast.literal_eval(kernel.run(f"{SERVER}.url()"))


def process_of(url):
    """Return the server's first process, and its folder."""
    [data] = query(url, "SHOW data_directory")
    pid = Path(data, "postmaster.pid").read_text().split()[0]
    return psutil.Process(int(pid)), Path(data).parent


def test_it_is_neither_started_nor_imported_for_redis(notebook):
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"
    assert notebook.run(f"{SERVER}.last_url") == "''"
    assert notebook.run("import sys; {'psycopg', 'sqlalchemy'} & {*sys.modules}") == "set()"


@pytest.mark.parametrize("backend", ["SQLAlchemy", "django-db"])
def test_results_go_to_the_lab_and_outlast_an_outage_unless_it_loses_them(
    open_notebook, theirs, backend
):
    kernel = open_notebook()
    kernel.run(cell_for(backend, theirs))
    kernel.run("from retrylab import outage; result = add.delay(2, 3); result.get(timeout=30)")
    in_outage = "with outage('backend'):" + STATE.replace("\n", "\n    ")
    assert kernel.run(in_outage).strip() in ("OperationalError", "BackendGetMetaError")
    assert kernel.run(STATE).strip() == "SUCCESS"
    kernel.run("with outage('backend', loses_data=True): pass")
    assert tables_in(url_of(kernel)) == []
    kernel.run(cell_for(backend, theirs))
    assert kernel.run(STATE).strip() == "PENDING"
    assert kernel.run(CALL_ADD) == "5"
    assert tables_in(theirs) == []


def test_it_listens_on_loopback_with_a_secret_password_and_not_as_root(lab):
    url = url_of(lab)
    server, _ = process_of(url)
    password = urlsplit(url).password
    assert len(password) >= 32
    assert server.uids().effective != 0
    assert query(url, "SHOW listen_addresses") == ["127.0.0.1"]
    assert query(url, "SHOW unix_socket_directories") == [""]
    commands = (each.info["cmdline"] or () for each in psutil.process_iter(["cmdline"]))
    assert not any(password in word for command in commands for word in command)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(url.replace(password, "wrong"))


def test_two_databases_share_no_results(lab):
    lab.run("from celery import Celery; result = add.delay(2, 3); result.get(timeout=30)")
    state = "Celery(backend=app.conf.result_backend + {!r}).AsyncResult(result.id).state"
    assert lab.run(state.format("")) == "'SUCCESS'"
    assert lab.run(state.format("_other")) == "'PENDING'"


def test_an_outage_stops_the_process_and_touches_no_other_notebook(lab, open_notebook, theirs):
    other = open_notebook()
    other.run(cell_for("SQLAlchemy", theirs))
    server, _ = process_of(url_of(lab))
    lab.run("from retrylab import outage; block = outage('backend'); block.__enter__()")
    wait_for(lambda: is_gone(server))
    assert other.run(CALL_ADD) == "5"
    lab.run("block.__exit__(None, None, None)")


def test_one_that_has_died_is_named_and_then_replaced(lab, theirs):
    server, _ = process_of(url_of(lab))
    server.send_signal(signal.SIGQUIT)
    wait_for(lambda: is_gone(server))
    assert "PostgreSQL is not answering" in lab.error(CALL_ADD)
    lab.run(cell_for("SQLAlchemy", theirs))
    assert lab.run(CALL_ADD) == "5"


def test_where_it_cannot_be_had_one_sentence_gives_the_remedy(open_notebook, theirs, tmp_path):
    (tmp_path / "cache").write_text("A file, where a folder is needed")
    kernel = open_notebook()
    kernel.run(
        "from retrylab.servers.postgres import private; private.OLDEST = 99\n"
        f"private.fetch.__defaults__ = (private.Path({str(tmp_path / 'cache')!r}),)"
    )
    error = kernel.error(cell_for("SQLAlchemy", theirs))
    assert error.startswith("There is no PostgreSQL 99 or newer on PATH")
    assert error.endswith("or run the course with `make learn-docker`.")
    kernel.run(ADD)
    assert kernel.run(CALL_ADD) == "5"


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_ends_with_a_kernel_that_is_killed(lab):
    """The last of this module, whose kernel it takes."""
    server, folder = process_of(url_of(lab))
    processes = [server, *server.children()]
    os.kill(lab.manager.provisioner.pid, signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, processes)) and not folder.exists())
