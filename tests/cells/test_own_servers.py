"""The learner's own servers are never dialled, and the lab's password is never shown."""

import socket
from urllib.parse import urlsplit

import pytest
import redis
from cells import ADD, CALL_ADD
from own_servers import users_redis

TASK = "\n@app.task\ndef add(x, y):\n    return x + y"


@pytest.fixture
def theirs():
    """The address of a listener that must see no connection."""
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        yield f"127.0.0.1:{decoy.getsockname()[1]}"
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


def app_on(url, settings=""):
    return (
        "%%worker\nimport asyncio, ssl, kombu, redis, redis.asyncio\nfrom celery import Celery\n"
        f"app = Celery(broker='{url}', backend='{url}')\napp.conf.update({settings})\n"
    )


@pytest.mark.parametrize(
    "client",
    [
        "redis.from_url(app.conf.result_backend).set('k', 'v')",
        "redis.from_url(app.conf.get('broker_url')).set('k', 'v')",
        "redis.Redis(port=int(app.conf.broker_url.split(':')[-1][:-2]), db=3).set('k', 'v')",
        "asyncio.run(redis.asyncio.from_url(app.conf.broker_url).set('k', 'v'))",
        "kombu.Connection(app.conf.broker_url).channel().client.set('k', 'v')",
    ],
)
def test_a_client_that_takes_its_address_from_the_settings_reaches_the_lab(
    notebook, theirs, client
):
    notebook.run(app_on(f"redis://me:pw@{theirs}/3") + f"@app.task\ndef job():\n    {client}")
    assert (
        notebook.run("job.delay().get(timeout=30), app.backend.client.getdel('k')")
        == "(None, b'v')"
    )


def test_celery_singleton_locks_in_the_lab(notebook, theirs):
    notebook.run(
        app_on(f"redis://{theirs}/0") + "from celery_singleton import Singleton\n"
        "@app.task(base=Singleton)\ndef job(): pass"
    )
    same = "job.apply_async(countdown=60).id == job.delay().id"
    assert notebook.run(f"{same}, len(app.backend.client.keys('SINGLETON*'))") == "(True, 1)"


@pytest.fixture
def their_cache():
    """A Redis of the learner's own, with one key in it."""
    with users_redis() as url, redis.Redis.from_url(url) as client:
        client.set("whose", "theirs")
        yield url


def test_any_client_reaches_the_lab_until_keep_names_its_server(notebook, their_cache):
    cell = (
        f"\nimport redis\ncache = redis.from_url('{their_cache}')\non_load = cache.get('whose')\n"
        "@app.task\ndef job():\n    return cache.get('whose')"
    )
    whose = "{on_load, first.get('whose'), job.delay().get(timeout=30)}"
    notebook.run(f"%%worker{cell}")
    assert notebook.run(f"first = cache\n{whose}") == "{None}"
    notebook.run(f"%%worker --keep localhost:{urlsplit(their_cache).port} --concurrency 2{cell}")
    assert notebook.run(whose) == "{b'theirs'}"
    assert "keep" in notebook.error(f"%%worker --join -n new --keep other.test{cell}")
    notebook.run(f"%%worker{cell}")
    assert notebook.run(whose) == "{None}"
    notebook.error(f"%%worker --keep localhost{cell}\n1 / 0")
    assert notebook.run(whose) == "{None}"


@pytest.mark.parametrize("option", ["--keep", "--keep cache.test:port", "--keep '*'"])
def test_keep_needs_a_server(notebook, option):
    assert "`keep` takes servers such as" in notebook.error(f"%%worker {option}{TASK}")


TLS = "{'ssl_cert_reqs': ssl.CERT_REQUIRED}"


@pytest.mark.parametrize(
    ("url", "settings"),
    [
        ("rediss://me:pw@{}/0?ssl_cert_reqs=required", ""),
        ("rediss://{}/0", f"broker_use_ssl={TLS}, redis_backend_use_ssl={TLS}"),
        ("redis://{}/0", "redis_username='me', redis_password='pw', broker_user='me'"),
        ("sentinel://{}/0", "broker_transport_options={'master_name': 'main'}"),
        ("redis+socket:///no/such/redis.sock", ""),
    ],
)
def test_settings_for_their_server_do_not_stall_the_worker(notebook, theirs, url, settings):
    notebook.run(app_on(url.format(theirs), settings) + TASK)
    assert notebook.run(CALL_ADD) == "5"


def test_a_cell_can_read_the_shells_variables_and_is_never_overridden_by_them(
    open_notebook, theirs, tmp_path
):
    (tmp_path / "shell_config.py").write_text("task_ignore_result = True")
    notebook = open_notebook(
        CELERY_BROKER_URL=f"redis://{theirs}/1",
        CELERY_RESULT_BACKEND=f"redis://{theirs}/2",
        CELERY_CONFIG_MODULE="shell_config",
        DJANGO_SETTINGS_MODULE="some_other_project.settings",
        PYTHONPATH=str(tmp_path),
    )
    notebook.run(ADD)
    assert notebook.run(f"{CALL_ADD}, app.conf.result_backend") == "(5, 'redis://localhost:6379/0')"
    notebook.run(
        "%%worker\nfrom os import environ\nfrom celery import Celery\n"
        "app = Celery(broker=environ['CELERY_BROKER_URL'],"
        " backend=environ['CELERY_RESULT_BACKEND'])" + TASK
    )
    assert notebook.run(CALL_ADD) == "5"


def test_the_password_is_in_nothing_that_the_lab_shows(notebook):
    notebook.run(
        "%%worker\n@app.task\ndef job():\n    print(app.backend.url)\n    return app.backend.url"
    )
    password = urlsplit(notebook.run("print(app.backend.url)")).password
    assert password
    for cell in (
        "timeline(job.delay())",
        "timeline(app.send_task('cut', ['x' * 170 + app.backend.url]))",
        "app.backend.url, app.conf, redis_client, app.connection(), app.backend.as_uri()",
        "app.control.inspect(limit=1, timeout=10).report(), app.control.inspect(limit=1).conf()",
    ):
        assert password[:12] not in str(notebook.outputs(cell))


def test_settings_that_the_app_has_yet_to_load_count_too(notebook, folder, theirs):
    (folder / "lazy.py").write_text(f"broker_url = result_backend = 'redis://{theirs}/0'")
    notebook.run(
        "%%worker\nimport lazy, redis\nfrom celery import Celery\n"
        "app = Celery()\napp.config_from_object('lazy')\n"
        "redis.from_url(lazy.broker_url, socket_timeout=1).set('seed', 1)"
    )
    assert notebook.run("app.backend.client.get('seed')") == "b'1'"
