"""Inside the block, every redis-py and kombu connection goes to the lab, unless it is kept."""

import asyncio
import gc
import socket
from urllib.parse import urlsplit

import amqp
import kombu
import pytest
import redis
import redis.asyncio
from celery import Celery, chord, group
from own_servers import users_redis
from projects import passes, write

from retrylab import real_worker, timeline
from retrylab.errors import LabError
from retrylab.servers.addresses import is_kept, parse_keep
from retrylab.servers.rabbitmq.private import PrivateRabbitMQ


@pytest.fixture(scope="module")
def their_redis():
    with users_redis() as url:
        yield url


@pytest.fixture
def theirs(their_redis):
    """A client for the user's own Redis, which has one key."""
    with redis.Redis.from_url(their_redis) as client:
        client.flushdb()
        client.set("whose", "theirs")
        yield client


@pytest.fixture
def decoy():
    """The address of a listener that must see no connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def task_of(function, broker="redis://localhost:1/0", backend="redis://localhost:1/1"):
    app = Celery("own", broker=broker, backend=backend, set_as_current=False)

    @app.task(shared=False)
    def task(*args, **kwargs):
        return function(*args, **kwargs)

    return task


@pytest.mark.parametrize("pool", ["solo", "prefork"])
@pytest.mark.parametrize("kept", [False, True])
def test_a_cache_at_another_address_is_the_labs_unless_it_is_kept(theirs, their_redis, pool, kept):
    count = task_of(lambda: theirs.incr("count"))
    keep = [f"localhost:{urlsplit(their_redis).port}"] if kept else []
    with real_worker(count.app, pool=pool, keep=keep):
        assert count.delay().get(timeout=30) == 1
        assert theirs.mget("count", "whose") == [b"1", b"theirs" if kept else None]
    assert theirs.mget("count", "whose") == [b"1" if kept else None, b"theirs"]


def test_the_apps_own_broker_and_backend_are_never_kept(theirs, their_redis):
    whose = task_of(lambda: theirs.get("whose"), their_redis, their_redis)
    with real_worker(whose.app, keep=[their_redis]):
        assert whose.delay().get(timeout=30) == b"theirs"
    assert theirs.keys() == [b"whose"]


def test_sentinels_and_sockets_lead_to_the_lab(decoy):
    host, port = decoy.split(":")

    async def awaited():
        master = redis.asyncio.Sentinel([(host, int(port))]).master_for("main")
        count = await master.incr("count")
        await master.aclose()
        return count

    def count():
        master = redis.Sentinel([(host, int(port))]).master_for("main")
        by_socket = redis.Redis(unix_socket_path="/no/such/redis.sock")
        return [master.incr("count"), asyncio.run(awaited()), by_socket.incr("count")]

    task = task_of(count)
    with real_worker(task.app):
        assert task.delay().get(timeout=30) == [1, 2, 1]


@pytest.mark.parametrize("scheme", ["amqp", "pyamqp", "amqps", "redis"])
@pytest.mark.parametrize("pool", ["solo", "prefork"])
def test_what_a_task_publishes_with_kombu_is_in_the_lab(decoy, scheme, pool):
    url = f"{scheme}://me:secret@{decoy}/0"
    made_before = kombu.Connection(url)

    def publish():
        with kombu.Connection(url) as connection:
            connection.SimpleQueue("events").put("new")
        with kombu.pools.producers[made_before].acquire() as producer:
            producer.publish("pooled", routing_key="events")

    task = task_of(publish, url)
    address = made_before.info()
    with real_worker(task.app, pool=pool):
        task.delay().get(timeout=30)
        events = made_before.SimpleQueue("events", no_ack=True)
        assert [events.get_nowait().payload for _ in range(2)] == ["new", "pooled"]
    assert made_before.info() == address


def test_a_connection_that_is_open_to_rabbitmq_is_moved_and_its_channel_is_refused():
    server = PrivateRabbitMQ()
    task = task_of(lambda: None)
    try:
        url = server.start().address_of("/")
        with kombu.Connection(url) as connection:
            queue = connection.SimpleQueue("events")
            channel = connection.channel()
            for _ in range(2):
                with real_worker(task.app):
                    in_the_lab = connection.SimpleQueue("events")
                    queue.put("to the lab")
                    assert in_the_lab.get(timeout=30).payload == "to the lab"
            refusal = f"your own broker, localhost:{connection.port}"
            with real_worker(task.app), pytest.raises(LabError, match=refusal):
                channel.queue_delete("events")
            assert queue.qsize() == 0
            with real_worker(task.app, keep=[url]):
                queue.put("kept")
            assert isinstance(connection.connection, amqp.Connection)
            assert queue.get(timeout=30).payload == "kept"
    finally:
        server.stop()


@pytest.mark.parametrize("backend", ["redis://{}/1", "rpc://"])
def test_handles_stay_in_the_lab_after_the_block(decoy, backend):
    def one(child=False):
        if child:
            task.delay()
        return 1

    task = task_of(one, f"redis://{decoy}/0", backend.format(decoy))
    with real_worker(task.app):
        both, parent = group(task.s(), task.s()).delay(), task.delay(child=True)
        timeline()
        waiting = task.apply_async(countdown=60)
    assert both.get(timeout=30) == [1, 1]
    assert parent.get(timeout=30) == 1
    if backend != "rpc://":
        assert [child.state for child in parent.children] == ["SUCCESS"]
        assert [value for _, value in parent.collect()] == [1, 1]
        both.save()
        both.forget()
    waiting.revoke()
    both.revoke()
    assert waiting.state == "PENDING"
    del both, parent, waiting
    gc.collect()


def test_a_chords_header_stays_in_the_lab_after_the_next_block_too(decoy):
    task = task_of(lambda *_: 1, f"redis://{decoy}/0", f"redis://{decoy}/1")
    with real_worker(task.app) as first:
        result = chord([task.s(), task.s()])(task.s())
        assert first.timeline(result).attempts == 3
    assert result.parent.get(timeout=30) == [1, 1]
    with real_worker(task.app):
        pass
    result.revoke()
    with pytest.raises(LabError, match="deleted when the next"):
        first.timeline(result)


def test_trace_redirects_a_client_that_is_used_above_the_app(theirs, their_redis, tmp_path):
    module = (
        f"import celery, redis\ncache = redis.from_url('{their_redis}')\n"
        "cache.set('whose', 'imported')\napp = celery.Celery()\n"
        "@app.task\ndef whose():\n    return cache.get('whose')"
    )
    write(tmp_path, {"shop.py": module})
    assert "imported" in passes(tmp_path, "retrylab trace -A shop shop.whose")
    assert theirs.get("whose") == b"theirs"
    passes(tmp_path, f"retrylab trace -A shop shop.whose --keep {their_redis}")
    assert theirs.get("whose") == b"imported"


@pytest.mark.parametrize(
    ("entry", "host", "port", "kept"),
    [
        ("Cache.Test:6379", "cache.test", 6379, True),
        ("cache.test:6379", "cache.test", 6380, False),
        ("cache.test", "cache.test", 1, True),
        ("cache.test", "other.cache.test", 1, False),
        ("rediss://me:pw@cache.test:6380/2", "cache.test", 6380, True),
        ("127.0.0.1:6379", "localhost", 6379, True),
        ("[2001:db8::1]:6379", "2001:db8::1", 6379, True),
    ],
)
def test_what_keep_names(entry, host, port, kept):
    assert is_kept(parse_keep(entry), host, port) is kept


@pytest.mark.parametrize(
    "entry", ["", "*", "6379", "10.0.0.0/8", "a:b", "a:1,b:2", 6379, ("a", 1), "redis://:pw@:x"]
)
def test_keep_refuses_what_is_no_server(entry):
    with pytest.raises(LabError, match="takes servers such as") as error:
        parse_keep([entry])
    assert "pw" not in str(error.value)
