"""Record a database connection's writes, and whether they were committed or rolled back.

Only a write's verb, table and column are kept, and never a value. Reads are left out, and so is a
transaction that writes nothing. The caller's transaction is recorded only if it sends a task.
"""

import re
import threading
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from retrylab.record.describe import shorten
from retrylab.record.real_time import RealTime, new_id
from retrylab.record.recorder import Recorder, recorder_or_none
from retrylab.record.writing import is_storing_a_result
from retrylab.trace import events as ev

_NAME = r'["`\[]?((?<=["`\[])[\w $-]+|\w+)["`\]]?'
_WRITE = re.compile(
    r"(?:\s+|/\*.*?\*/|--[^\n]*)*+(INSERT|UPDATE|DELETE|REPLACE|MERGE|TRUNCATE)\s+"
    rf"(?:(?:OR\s+\w+|IGNORE|INTO|FROM|TABLE|ONLY)\s+)*(?:{_NAME}\.)?{_NAME}"
    rf"(?:\s+SET\s+{_NAME}\s*=[^=]*?(?:\sWHERE\s|\Z))?",  # the column, if it sets only one
    re.IGNORECASE | re.DOTALL,
)
_SAVEPOINT = re.compile(
    rf"\s*(SAVEPOINT|RELEASE|ROLLBACK\s+TO)\s+(?:SAVEPOINT\s+)?{_NAME}", re.IGNORECASE
)
_BACKENDS_TABLES = ("django_celery_results_", "celery_taskmeta", "celery_tasksetmeta")


@dataclass
class _Transaction:
    id: str = field(default_factory=new_id)
    writes: list[str] = field(default_factory=list)  # that are not committed yet
    savepoints: dict[str, int] = field(default_factory=dict)  # the number of writes before each
    # The caller's events, each once. Those that are not None wait for a task to be sent.
    held: dict[object, ev.DatabaseChange | None] = field(default_factory=dict)
    has_sent: bool = False


class _Thread(threading.local):
    def __init__(self) -> None:
        self.transactions: WeakKeyDictionary[object, _Transaction] = WeakKeyDictionary()


_thread = _Thread()


def executed(connection: object, sql: object, rows: int, in_transaction: bool) -> None:
    """Record a statement that has succeeded, and has changed this many `rows`."""
    if not (isinstance(sql, str) and recorder_or_none()) or is_storing_a_result():
        return
    if (write := _WRITE.match(sql)) and not write[3].startswith(_BACKENDS_TABLES):
        verb = write[1].upper()
        what = shorten(f"{verb} {'.'.join(filter(None, write.group(3, 4)))}")
        transaction = _transaction_of(connection) if in_transaction else None
        # With RETURNING, SQLite counts the rows only as they are fetched.
        if rows == 0 and verb != "TRUNCATE" and "RETURNING" not in sql.upper():
            _record("no effect", [what], transaction)
        elif transaction:
            transaction.writes.append(what)
            _record("uncommitted", [what], transaction)
        else:
            _record("autocommit", [what], None)
    elif in_transaction and (savepoint := _SAVEPOINT.match(sql)):
        transaction, verb, name = _transaction_of(connection), savepoint[1].upper(), savepoint[2]
        if verb == "SAVEPOINT":
            transaction.savepoints[name] = len(transaction.writes)
        elif verb == "RELEASE":
            transaction.savepoints.pop(name, None)
        else:
            kept = transaction.savepoints.get(name, 0)
            _record("savepoint rollback", transaction.writes[kept:], transaction)
            del transaction.writes[kept:]


def ended(connection: object, committed: bool) -> None:
    """Record the end of a transaction. It can still send tasks, until `forget` is called."""
    if transaction := _thread.transactions.get(connection):
        writes, transaction.writes = transaction.writes, []
        _record("commit" if committed else "rollback", writes, transaction)


def forget(connection: object) -> None:
    _thread.transactions.pop(connection, None)


def forget_all() -> None:
    _thread.transactions.clear()


def sending_from(recorder: Recorder) -> list[str]:
    """Record the caller's open transactions so far, as it sends a task. Return their ids."""
    transactions = [] if recorder.stamp else list(_thread.transactions.values())
    for transaction in transactions:
        for event in filter(None, transaction.held.values()):
            recorder.note(event)
        transaction.held, transaction.has_sent = dict.fromkeys(transaction.held), True
    return [transaction.id for transaction in transactions]


def _transaction_of(connection: object) -> _Transaction:
    if connection not in _thread.transactions:
        _thread.transactions[connection] = _Transaction()
    return _thread.transactions[connection]


def _record(how: ev.DatabaseOutcome, writes: list[str], transaction: _Transaction | None) -> None:
    if not (writes and (recorder := recorder_or_none())):
        return
    event = ev.DatabaseChange(how, list(dict.fromkeys(writes)))
    if recorder.stamp:
        recorder.record_once(event)
    elif transaction and recorder.strand == ev.CALLER and event.key not in transaction.held:
        event = replace(event, transaction=transaction.id, at=RealTime.monotonic())
        transaction.held[event.key] = None if transaction.has_sent else event
        if transaction.has_sent:
            recorder.record(event)
