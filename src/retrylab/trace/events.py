"""Everything that the lab can observe, one class for each kind of event."""

import json
from dataclasses import dataclass, field, replace
from typing import Literal

CALLER = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Event:
    # A strand is a sequence of events: the caller's, or one delivery of a message to the worker.
    strand: str = CALLER
    at: float = 0.0

    def to_json(self) -> str:
        return json.dumps([type(self).__name__, vars(self)])


@dataclass(frozen=True, eq=False)
class WorkerStarted(Event):
    """A fresh worker took over, and whatever the last one had left was discarded."""

    queues: list[str]


@dataclass(frozen=True, eq=False)
class Published(Event):
    message: str
    task_id: str
    task: str
    arguments: str
    retries: int
    delay: float
    queue: str
    # The tasks that a chain or chord will send after this one: their names, by id.
    followers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Received(Event):
    message: str


@dataclass(frozen=True, eq=False)
class Restored(Event):
    """A scan found the message past its visibility timeout, and put it back on the queue."""

    message: str


@dataclass(frozen=True, eq=False)
class Scheduled(Event):
    """The worker has logged a message with a delay, and keeps it until it is due."""


@dataclass(frozen=True, eq=False)
class Started(Event):
    pass


@dataclass(frozen=True, eq=False)
class AtLine(Event):
    """An exception met a line of the learner's code. `serial` tells exceptions apart."""

    serial: int
    exception: str
    place: str
    source: str


@dataclass(frozen=True, eq=False)
class Raised(AtLine):
    description: str


@dataclass(frozen=True, eq=False)
class Caught(AtLine):
    pass


@dataclass(frozen=True, eq=False)
class Ended(Event):
    """The task's function returned `value`, or let exception number `serial` out."""

    how: Literal["returned", "raised"]
    value: str
    serial: int | None = None


@dataclass(frozen=True, eq=False)
class CalledBack(Event):
    """After the task had ended, the worker called another as a function: an error callback."""

    task: str


@dataclass(frozen=True, eq=False)
class Intervened(Event):
    """Celery's main process, or the lab, acted on a delivery from outside the task."""

    kind: Literal["soft limit", "hard limit", "lost", "revoked", "refused", "requeued", "lab limit"]
    description: str


@dataclass(frozen=True, eq=False)
class Finished(Event):
    """The worker has nothing more to do for this delivery."""


@dataclass(frozen=True, eq=False)
class Wrote(Event):
    task_id: str
    state: str
    value: str
    stored: bool


@dataclass(frozen=True, eq=False)
class Reported(Event):
    """A task in a chord's header told the backend that it has finished."""

    chord: str


@dataclass(frozen=True, eq=False)
class Waiting(Event):
    """A task entered `get()`."""

    task_ids: list[str]


@dataclass(frozen=True, eq=False)
class Got(Event):
    """`get()` ended. `state` is that of the write it read, and empty if it read none."""

    task_ids: list[str]
    how: Literal["returned", "raised", "timed out"]
    value: str
    state: str


@dataclass(frozen=True, eq=False)
class Requested(Event):
    """The scripted site was asked for a page. `answer` is the step of its script."""

    url: str
    answer: str


@dataclass(frozen=True, eq=False)
class Released(Event):
    url: str
    strands: list[str]


@dataclass(frozen=True, eq=False)
class Resumed(Event):
    url: str


@dataclass(frozen=True, eq=False)
class Marked(Event):
    url: str
    status: str


@dataclass(frozen=True, eq=False)
class Command(Event):
    """A task used `redis_client`."""

    words: list[str]
    reply: str


@dataclass(frozen=True, eq=False)
class Logged(Event):
    level: str
    text: str
    printed: bool = False


@dataclass(frozen=True, eq=False)
class Synced(Event):
    """The caller waited for the worker, so what it does next comes after all of the above."""


def from_json(text: str, received_at: float) -> Event:
    """Rebuild an event. Its stored `at` is relative to the moment that Redis received it."""
    kind, fields = json.loads(text)
    event: Event = globals()[kind](**fields)
    return replace(event, at=received_at + event.at)
