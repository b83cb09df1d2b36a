"""What Celery's own signals say of each task, kept in Redis by the plain worker and its caller."""

import json
import os
import sys
from collections import Counter

import redis
from celery import shared_task, signals
from celery.exceptions import Retry

SECONDS = 60

_client = redis.Redis.from_url(os.environ["LEDGER_URL"], socket_timeout=2 * SECONDS)


def _note(task_id, event):
    _client.rpush(task_id, json.dumps([event, "retrylab" in sys.modules]))


# Before, not after: the worker can finish a task sooner than its sender can note it.
@signals.before_task_publish.connect
def _published(headers, **_):
    _note(headers["id"], "published")


@signals.task_received.connect
def _received(request, **_):
    _note(request.id, "received")  # the only note from the main process of a prefork worker


@signals.task_prerun.connect
def _started(task_id, **_):
    _note(task_id, "started")


@signals.task_retry.connect
def _retry_arrived(request, reason, **_):
    if not isinstance(reason.__context__, Retry):  # or it has taken another Retry's place
        _note(request.id, "retry arrived")


@signals.task_postrun.connect
def _finished(task_id, **_):
    _note(task_id, "finished")


@shared_task(ignore_result=True)
def next_in_line():
    pass


def settle(task_id):
    """Wait until nothing more can happen to a task that has been sent, and count its events."""
    events = _wait_for_every_message(task_id)
    # A Reject is stored after task_postrun, but before the pool's one place is given to another.
    _wait_for_every_message(next_in_line.delay().id)
    return events


def _wait_for_every_message(task_id):
    """A retry is published before its sender finishes, so the counts meet only at the end."""
    events = Counter()
    while not 0 < events["published"] == events["finished"]:
        entry = _client.blpop(task_id, SECONDS)
        assert entry, f"the worker fell silent after {dict(events)}"
        event, lab_is_imported = json.loads(entry[1])
        assert not lab_is_imported, f"retrylab was imported where the task was {event}"
        events[event] += 1
    return events
