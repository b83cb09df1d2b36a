"""`with outage("backend"):` stops a server for the length of the block."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, Protocol

import redis
from celery.backends.base import DisabledBackend
from celery.backends.redis import RedisBackend
from celery.backends.rpc import RPCBackend

from retrylab.errors import LabError
from retrylab.record.real_time import new_id
from retrylab.servers.client import connect
from retrylab.servers.failures import explaining_lost_redis
from retrylab.servers.rabbitmq.virtual_hosts import VirtualHosts
from retrylab.servers.redis.databases import RedisAddress
from retrylab.testing.lab import SETTLE_SECONDS, Lab, current_lab, lab_or_none
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates
from retrylab.worker.reconnecting import OUTAGE

ROLES = ("broker", "backend")
ANSWER_SECONDS = 5


class Stoppable(Protocol):
    """A server process that only one namespace uses."""

    @property
    def title(self) -> str: ...

    def stop(self) -> None: ...

    def resume(self, loses_data: bool) -> None: ...


@contextlib.contextmanager
def outage(role: str, *, loses_data: bool = False) -> Iterator[None]:
    """Stop the server that is the app's "broker" or "backend", and start it again after the block.

    It comes back with its data, or with `loses_data=True`, empty.
    """
    lab, server = _lab_and_server(role, "outage")
    if lab.namespace.down:
        raise LabError("An outage has begun already: end its block before you begin another.")
    roles = [each for each in ROLES if _server_of(lab, each) == server]
    is_shared = isinstance(server, VirtualHosts) and not server.take_over()
    key = lab.namespace.key(OUTAGE)
    _let_workers_catch_up(lab)
    gone = _expired_results(lab) if loses_data and "backend" in roles else []
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(lab.wait, _workers_are_back, skip=False)
        afterwards.callback(lab.namespace.redis.delete, key)
        afterwards.callback(setattr, lab.namespace, "down", [])
        lab.namespace.down, lab.outage_thread = roles, threading.current_thread()
        lab.namespace.write("SET", key, new_id())
        lab.recorder.record(ev.ServerStopped(server.title, roles, is_shared))
        back = ev.ServerBack(server.title, roles, loses_data, gone)
        afterwards.callback(lab.recorder.record, back)
        afterwards.callback(server.resume, loses_data)
        server.stop()
        if is_shared:
            _cut_off_until_noticed(lab, server)
        lab.wait(
            lambda states: not (states.outage_is_unnoticed or states.a_worker_is_ending), skip=False
        )
        yield
        # Or it would be chance whether a task that is running meets the outage.
        lab.wait(lambda states: states.settled(None, -1), skip=False)


def _cut_off_until_noticed(lab: Lab, server: Stoppable) -> None:
    """Close the connections again each second, since RabbitMQ lists a new one a moment late."""
    for _ in range(int(SETTLE_SECONDS)):
        lab.wait(lambda states: not states.outage_is_unnoticed, 1, skip=False, sync=False)
        if not lab.states.outage_is_unnoticed:
            return
        server.stop()


def own_redis(role: str) -> redis.Redis:
    """Return a client for the app's "broker" or "backend", on a Redis that nobody else uses.

    So `config_set` is safe on it. The first call is an outage, in which the data moves there.
    """
    lab, server = _lab_and_server(role, "own_redis")
    if not isinstance(server, RedisAddress):
        raise LabError(f"The {role} is on {server.title}, and `own_redis` is for Redis.")
    if not server.has_moved:
        with outage(role):
            pass
    client: redis.Redis = connect(f"{lab.namespace.url}/{server.number}", redis.Redis)
    return client


def _lab_and_server(role: str, function: str) -> tuple[Lab, Stoppable]:
    if role not in ROLES:
        raise LabError(f'`{function}` takes "broker" or "backend", not {role!r}.')
    if not lab_or_none():
        raise LabError(
            f"`{function}` is for the caller: use it inside `with real_worker(app):`, or in a plain"
            " cell after a %%worker cell."
        )
    lab = current_lab()
    if lab.recorder.scope:
        raise LabError(f"`{function}` would touch every experiment: leave out `share_workers`.")
    if lab.crash_run:
        raise LabError(f"A run of a crash test has one fault: use `{function}` outside its check.")
    lab.reader.catch_up()
    if problem := lab.workers.problem():
        raise LabError(problem)
    with explaining_lost_redis():
        server = _server_of(lab, role)
    if not server:
        its = f"The app's result backend, {type(lab.backend).__name__}, is on none of them"
        if role == "broker":
            its = "The app's broker is in memory"
        elif isinstance(lab.backend, DisabledBackend):
            its = "The app has no result backend"
        raise LabError(f"The lab can stop its own Redis, RabbitMQ or PostgreSQL. {its}.")
    return lab, server


def _server_of(lab: Lab, role: str) -> Stoppable | None:
    namespace, backend = lab.namespace, lab.backend
    server: Any
    if role == "broker" or isinstance(backend, RPCBackend):
        with lab.app.connection_for_write() as broker:
            server, number = namespace.server_for(broker.transport_cls), broker.virtual_host
    elif isinstance(backend, RedisBackend):
        server, number = namespace.databases, backend.connparams["db"]
    else:
        server = next((s for s in namespace.servers.values() if s.stores_results_of(backend)), None)
    return server.address_of(str(number)) if server is namespace.databases else server


def _let_workers_catch_up(lab: Lab) -> None:
    """Wait until they have taken what is on offer, and acknowledged what they have started."""
    for name in lab.states.free_workers:
        for _ in range(2):  # it learns of a start in one turn of its loop, and acts in the next
            lab.namespace.ask_workers("answer", ANSWER_SECONDS, to=name)


def _expired_results(lab: Lab) -> list[str]:
    """Return the ids of the tasks whose results a Redis backend has dropped by itself."""
    if not isinstance(lab.backend, RedisBackend):
        return []
    backend = lab.app._get_backend()  # a new one, which leaves the caller's connections as they are
    keys = {task_id: backend.get_key_for_task(task_id) for task_id in list(lab.states.stored)}
    gone = [task_id for task_id, key in keys.items() if not backend.client.exists(key)]
    backend.client.connection_pool.disconnect()
    return gone


def _workers_are_back(states: MessageStates) -> bool:
    return states.workers.cut_off.isdisjoint(states.free_workers)
