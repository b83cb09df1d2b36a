"""The `redis_client` that cells are given: a real client, whose use by tasks is recorded."""

from typing import Any

import redis

from retrylab.lab.lease import DEFAULT_DATABASE, connect
from retrylab.probes.describe import describe, shorten
from retrylab.probes.recorder import current_recorder
from retrylab.trace import events as ev


class RecordedRedis(redis.Redis):
    def execute_command(self, *args: Any, **options: Any) -> Any:
        reply = super().execute_command(*args, **options)  # type: ignore[no-untyped-call]
        recorder = current_recorder()
        if recorder.strand != ev.CALLER:
            recorder.record(ev.Command([shorten(str(word)) for word in args], describe(reply)))
        return reply


def _database_name() -> str:
    """Scopes that share a worker share its broker and backend, but never their bookkeeping."""
    scope = current_recorder().scope
    return f"bookkeeping {scope}" if scope else DEFAULT_DATABASE


def unrecorded_client() -> Any:
    return current_recorder().lease.database(_database_name())


def bookkeeping_client() -> Any:
    return connect(
        current_recorder().lease.database_url(_database_name()), RecordedRedis, timeout=None
    )
