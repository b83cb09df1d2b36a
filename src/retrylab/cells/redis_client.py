"""The `redis_client` that cells are given: a real client, whose use is recorded."""

from typing import Any

import redis

from retrylab.record.describe import describe, shorten
from retrylab.record.patching import Function, wrapped
from retrylab.record.recorder import current_recorder
from retrylab.servers.client import connect
from retrylab.servers.redis.databases import DEFAULT_DATABASE
from retrylab.servers.sink import current_namespace
from retrylab.trace import events as ev


def _record(original: Function, client: Any, *args: Any, **options: Any) -> Any:
    reply = original(client, *args, **options)
    recorder = current_recorder()
    words = [shorten(str(word)) for word in args]
    command = ev.Command(words, describe(reply))
    if recorder.stamp:
        recorder.record(command)
    elif recorder.strand == ev.CALLER:  # not drawn, but what it does next may depend on this
        recorder.record_if_changed(tuple(command.touches()), command)
    return reply


class RecordedRedis(redis.Redis):
    execute_command = wrapped(redis.Redis.execute_command, _record)

    def __repr__(self) -> str:
        return "<redis.Redis, on the lab's server>"  # some releases would show the password


def _database_name() -> str:
    """Return the current scope's database. Scopes on one worker never share their bookkeeping."""
    scope = current_recorder().scope
    return f"bookkeeping {scope}" if scope else DEFAULT_DATABASE


def unrecorded_client() -> Any:
    return current_namespace().databases.client(_database_name())


def recorded_client() -> Any:
    return connect(
        current_namespace().databases.url_of(_database_name()), RecordedRedis, timeout=None
    )
