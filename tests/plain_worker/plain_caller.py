"""`python -m plain_caller MODULE` sends that module's task, and prints what came of it as JSON.

Each case has a new process, since an rpc:// reply queue remembers what was read from it before.
"""

import importlib
import json
import sys

import plain_ledger
from celery.exceptions import TimeoutError as GetTimeout


def outcome(value):
    if not isinstance(value, BaseException):
        return repr(value)
    kind = type(value)
    # Celery's own messages hold the task's name and id, which differ between the two sides.
    return f"{kind.__name__}: {value}" if kind.__module__ == "builtins" else kind.__name__


def call(job):
    """`lab_side.CALL` reads in the same order, because on rpc:// each read changes the next."""
    result = job.delay()
    events = plain_ledger.settle(result.id)
    state = result.state  # on rpc://, a get() uses up a RETRY, and leaves PENDING
    try:
        caller_got = outcome(result.get(timeout=1))
    except GetTimeout:
        caller_got = "nothing, get() timed out"
    except Exception as error:
        caller_got = f"nothing, get() raised {outcome(error)}"
    return {
        "attempts": str(events["started"]),
        "caller got": caller_got,
        "backend says": f"{state} {outcome(result.result)}" if result.ready() else state,
        "a Retry arrived": events["retry arrived"] > 0,
    }


if __name__ == "__main__":
    account = call(importlib.import_module(sys.argv[1]).job)
    assert "retrylab" not in sys.modules
    print(json.dumps(account))
