"""What the recorder can observe, one class for each kind of event. An extension may add more."""

import functools
import pkgutil
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field
from json import dumps, loads
from typing import Any, Literal, dataclass_transform

# A strand is a sequence of events: one of these two, or one delivery of a message to a worker.
CALLER = ""
WORKER = "worker"  # what a worker does outside any delivery

CRASH_TEST = "crash test"  # the barrier at which it pauses a task, and its events' `within`

READY_STATES = frozenset({"SUCCESS", "FAILURE", "REVOKED"})

_QUEUES_READ = object()  # shared data: which queues have a worker


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True, kw_only=True, eq=False)
class Event:
    """One thing that happened. Each subclass is a frozen dataclass that compares by identity."""

    strand: str = CALLER
    within: str = ""  # the hook, signal receiver or error callback that was running
    at: float = 0.0
    line: int = 0  # of the task's own function, if that was running
    worker: str = ""  # the name of the worker that recorded it, if its sink knows that

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def touches(self) -> list[Hashable]:
        """Return the shared data that it touches. Events on the same data keep their order."""
        return []

    def to_json(self, since: float = 0, worker: str = "") -> str:
        """Serialise it as recorded by `worker`, with its time counted from `since`."""
        kind = type(self)
        fields = vars(self) | {"at": self.at - since, "worker": worker}
        return dumps([f"{kind.__module__}:{kind.__name__}", fields])


class Action(Event):
    """Something that a task can do any number of times. Only so many are recorded."""


# Messages


class Published(Event):
    message: str
    task_id: str
    task: str
    arguments: str = ""
    retries: int = 0
    delay: float = 0
    queue: str | None = "celery"  # empty if that is not known, and None if it reached none
    broker: str = ""  # its database or virtual host, if known
    priority: int = 0
    # The tasks that a chain or chord will send after this one: their names, by id.
    followers: dict[str, str] = field(default_factory=dict)
    callbacks: list[str] = field(default_factory=list)  # the names of its `link` tasks
    # For the task that Celery sends to poll a chord's header: the ids in that header.
    polls: list[str] = field(default_factory=list)
    waits_in_broker: bool = False  # by RabbitMQ's delayed delivery, so that no worker holds it
    polls_for_ever: bool = False  # it has no limit on its retries
    # The ids of the caller's database transactions that were open, or had just committed.
    transactions: list[str] = field(default_factory=list)


class Received(Event):
    """A worker took the message. `one_at_a_time` is true of a worker with a pool of one."""

    message: str
    one_at_a_time: bool = False
    from_rabbitmq: bool = False

    def touches(self) -> list[Hashable]:
        return [self.message]


class Scheduled(Event):
    """The worker has logged a message with a delay, and keeps it until it is due."""

    for_rate_limit: bool = False


class Due(Event):
    """The message's delay is over. The lab skipped `skipped` seconds of it."""

    skipped: float
    consumer_timeout: float = 0  # how long RabbitMQ would let it be held, if that is its broker


class Skipped(Event):
    """The lab moved its clock forward by `seconds`."""

    seconds: float


class Restored(Event):
    """A message went back on the queue: past its visibility timeout, or as a connection closed."""

    message: str
    overdue: bool = True
    consumer_timeout: bool = False  # RabbitMQ closed the channel, for want of an acknowledgement
    timeout: float = 0  # the seconds of that timeout, or of the visibility timeout

    def touches(self) -> list[Hashable]:
        return [self.message]


class Copied(Restored):
    """A crash test put a second copy of a message on the queue."""


class Missed(Event):
    """The caller found that no worker has the message, and that the broker has none to give."""

    message: str

    def touches(self) -> list[Hashable]:
        return [_QUEUES_READ]


class Answered(Event):
    """The worker told the broker what to do with a message, at another time than its start."""

    message: str
    how: Literal["acknowledged", "rejected", "requeued"]

    def touches(self) -> list[Hashable]:
        return [self.message] if self.how == "requeued" else []


class AckFailed(Event):
    """An acknowledgement or a rejection did not reach Redis, which still has the message."""

    rejecting: bool = False
    requeue: bool = False


class Revoked(Event):
    """Somebody called `revoke()`."""

    task_id: str

    def touches(self) -> list[Hashable]:
        return [self.task_id]


# The worker


class Consuming(Event):
    """The worker reads these queues from now on."""

    queues: list[str]
    broker: str = ""
    reconnected: bool = field(default=False, kw_only=True)

    def touches(self) -> list[Hashable]:
        return [_QUEUES_READ]


class Ready(Consuming):
    """A worker has started. Only the two subclasses are recorded."""

    follows_routes: bool = False  # it also reads any other queue, once a message is sent there
    processes: int = 0  # in its pool, if that is prefork
    declared: list[str] = field(default_factory=list)  # the app's `task_queues`, if it has any
    default: str = ""  # the only queue that a plain worker reads, if the app declares none
    is_solo: bool = False  # it runs each task in the thread that reads the broker


class WorkerStarted(Ready):
    """A fresh worker took over, and whatever the last ones had left was discarded."""


class WorkerJoined(Ready):
    """One more worker started. The others, and the messages, stay."""


class Disconnected(Event):
    """The caller cut a worker's connection to the broker."""

    to: str


class Signalled(Event):
    """The caller sent a signal to a worker."""

    to: str
    signal: str


class ShuttingDown(Event):
    how: Literal["warm", "soft", "cold"]
    seconds: float = 0  # that a soft shutdown waits


class WorkerEnded(Event):
    """A worker's processes are gone. With no `signal` or `error`, it exited normally."""

    signal: str = ""
    error: str = ""


class Orphaned(Event):
    """A worker ended before it had finished this delivery. `MessageStates` infers this."""

    was_running: bool
    unacknowledged: bool


# The events that change which workers there are, or what they can do.
WorkerChange = WorkerJoined | Disconnected | Signalled | ShuttingDown | WorkerEnded


def worker_concerned(event: Event) -> str:
    """Return the worker that the caller acted on, or else the one that recorded the event."""
    return event.to if isinstance(event, Signalled | Disconnected) else event.worker


class ServerStopped(Event):
    """The caller stopped a server. Its `roles` are "broker", "backend" or both."""

    server: str
    roles: list[str]
    is_shared: bool = False  # so it kept running, and only this app was cut off from it


class ServerBack(Event):
    server: str
    roles: list[str]
    is_empty: bool = False
    already_gone: list[str] = field(default_factory=list)  # task ids, of results it lost earlier


class Stalled(Event):
    """An attempt, or a worker, keeps trying a server that is down, and does nothing else."""

    outage: str


Outage = ServerStopped | ServerBack


class Noted(Event):
    """A note on how this run differs from the same one in production."""

    text: str


class Started(Event):
    task: str
    acks_late: bool = False
    source: str = ""  # of the task's function
    first_line: int = 0
    time_limit: float = 0  # the soft or the hard one, whichever comes first
    interval: float = 0  # the seconds that its rate limit puts between two starts


class Ended(Event):
    """The task, or the hook that it is `within`, returned `value` or let an exception out."""

    how: Literal["returned", "raised"]
    value: str
    exception: str = ""
    serial: int | None = None
    is_retry: bool = False
    is_ignore: bool = False
    never_run: str = ""  # what it returned, if that was a coroutine or a generator


class Failed(Event):
    """Celery ended the attempt in FAILURE, perhaps after the task had returned."""

    error: str


class NotRetried(Event):
    """`retry()` was called, and sent no message."""

    why: str
    is_spent: bool = False  # no retry was left, which is no mistake


class NeverAwaited(Event):
    """The task dropped a coroutine that nothing had run."""

    coroutine: str


class CalledBack(Event):
    """Another task ran in this process, with no message: an error callback, or by `apply()`."""

    task: str
    eagerly: bool = False


class Intervened(Event):
    """Celery's main process, or the lab, acted on a delivery from outside the task."""

    kind: Literal[
        "soft limit",
        "hard limit",
        "lost",
        "revoked",
        "cancelled",
        "not cancelled",
        "refused",
        "lab limit",
    ]
    description: str
    limit: float = 0  # the seconds of the time limit that was reached


class PoolDone(Event):
    """The pool has nothing more to do for this delivery. The main process has yet to hear that."""

    raised: bool = False  # Celery's own code did, of which only a prefork pool tells it


class Finished(Event):
    """The worker has nothing more to do for this delivery."""


# Exceptions. Within an attempt, `serial` tells them apart.


class Raised(Event):
    serial: int
    exception: str
    place: str
    source: str
    description: str
    is_retry: bool = False
    in_cell: bool = False  # so `place` is a line of a notebook's cell, and names no file


class Caught(Event):
    serial: int
    place: str
    source: str
    in_library: bool = False


class Reraised(Event):
    """The handler that last caught this exception has passed it on."""

    serial: int


# Results


class Wrote(Event):
    """A write to the result backend, which held `previous_state` and `previous_value`."""

    task_id: str
    state: str
    value: str = ""
    previous_state: str = "PENDING"
    previous_value: str = ""
    as_reply: bool = False  # sent to the caller, by a backend that keeps nothing
    # In a trace, these two come from the NotStored that followed.
    stored: bool = True
    error: str = ""

    @property
    def text(self) -> str:
        return f"{self.state} {self.value}".strip()

    @property
    def previous_text(self) -> str:
        return f"{self.previous_state} {self.previous_value}".strip()

    @property
    def replaces_a_result(self) -> bool:
        return self.stored and self.previous_state in READY_STATES

    @property
    def must_change_its_entry(self) -> bool:
        """Whether an entry that looks the same afterwards means that the write was dropped."""
        # A state that is not final has no date, so a repeat of it may change nothing.
        is_news = self.state in READY_STATES or self.state != self.previous_state
        return bool(self.previous_state) and is_news

    def touches(self) -> list[Hashable]:
        return [self.task_id]


class ReadBack(Event):
    """What a backend held after this strand's write, where nothing read it beforehand."""

    task_id: str
    state: str
    value: str
    date: str


class NotStored(Event):
    """This strand's last write for the task raised `error`, or else the backend dropped it."""

    task_id: str
    error: str = ""


class Forgot(Event):
    task_id: str

    def touches(self) -> list[Hashable]:
        return [self.task_id]


class Reported(Event):
    """A task in a chord's header told the backend that it has finished."""

    chord: str

    def touches(self) -> list[Hashable]:
        return [self.chord]


class Read(Event):
    """A handle read this from the backend. With no `state`, it read some final one."""

    task_id: str
    state: str = ""
    value: str = ""


class Waiting(Event):
    """A task, or the caller, entered `get()`."""

    task_ids: list[str]


class Got(Event):
    """`get()` ended. `state` is that of the write it read, and empty if it read none."""

    task_ids: list[str]
    how: Literal["returned", "raised", "timed out"]
    value: str
    state: str
    timeout: float = 0  # its seconds, if it timed out

    @property
    def outcome(self) -> str:
        return self.how if self.how == "timed out" else f"{self.how} {self.value}"

    def touches(self) -> list[Hashable]:
        return list(self.task_ids) if self.how == "timed out" else []


# What else a task does


class Command(Action):
    """A command sent through `redis_client`."""

    words: list[str]
    reply: str

    def touches(self) -> list[Hashable]:
        match self.words:
            case ["SADD" | "SREM" | "SISMEMBER", key, member]:
                return [("redis", key, member)]
            case ["EVAL" | "EVALSHA" | "FCALL", _, count, *rest] if count.isdigit():
                keys = rest[: int(count)]
            case ["MSET" | "MSETNX", *pairs]:
                keys = pairs[::2]
            case ["RENAME" | "RENAMENX" | "COPY" | "LMOVE" | "RPOPLPUSH" | "SMOVE", *rest]:
                keys = rest[:2]
            case ["DEL" | "UNLINK" | "EXISTS" | "MGET" | "TOUCH", *rest]:
                keys = rest
            case ["BLPOP" | "BRPOP", *rest, _]:
                keys = rest
            case _:
                keys = self.words[1:2]
        return [("redis", key[2:-1] if key.startswith("b'") else key) for key in keys]


DatabaseOutcome = Literal[
    "autocommit", "uncommitted", "no effect", "commit", "rollback", "savepoint rollback"
]


class DatabaseChange(Event):
    """A write such as "UPDATE orders", or the commit or rollback of a transaction's `writes`.

    An attempt records each once. If it happened more `times`, it is recorded again at the end.
    """

    how: DatabaseOutcome
    writes: list[str]
    transaction: str = ""  # its id, if it is the caller's
    times: int = 1

    @property
    def key(self) -> Hashable:
        return self.how, *self.writes


class Logged(Event):
    level: str
    text: str
    printed: bool = False


class Cut(Event):
    """An attempt's steps or log lines went past the limit. It has a `count` once it has ended."""

    what: str
    limit: int
    count: int | None = None


class Paused(Event):
    """The attempt waits at `barrier` until the caller releases it."""

    barrier: str


class Released(Event):
    barrier: str
    strands: list[str]

    def touches(self) -> list[Hashable]:
        return [self.barrier]


class Resumed(Event):
    barrier: str

    def touches(self) -> list[Hashable]:
        return [self.barrier]


class Disturbed(Event):
    """A crash test killed, paused or resumed an attempt."""

    how: Literal["kills", "pauses", "resumes"]
    description: str


class Blocked(Event):
    """A crash test refused a task's connection to another machine."""

    server: str


class Synced(Event):
    """The caller waited for the worker, so its next event comes after every earlier one."""


def from_json(text: str, clock: float = 0) -> Event:
    """Rebuild an event from `Event.to_json`, with `clock` added to its time."""
    kind, fields = loads(text)
    return from_fields(kind, fields | {"at": fields["at"] + clock})


def from_fields(kind: str, fields: dict[str, Any]) -> Event:
    """Build an event of the class that `kind` names, as "module:Class"."""
    return _event_class(kind)(**fields)


@functools.cache
def _event_class(kind: str) -> type[Event]:
    # The name may come from a file, so it must not import another package, or call a function.
    module = kind.partition(":")[0]
    may_import = module in sys.modules or module.startswith("retrylab.")
    found = pkgutil.resolve_name(kind) if may_import else None
    if not (isinstance(found, type) and issubclass(found, Event)):
        raise ValueError(f"{kind} is not a known class of event")
    return found
