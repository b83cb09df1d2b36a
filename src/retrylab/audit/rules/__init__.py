"""The rules, and the test of whether a file could hold anything that one starts from."""

import re

from . import (
    autoretry_defeated,
    double_retry,
    get_in_task,
    mark_before_work,
    positional_argument,
    swallowed_retry,
    unknown_keyword,
)

RULES = (
    swallowed_retry.RULE,
    double_retry.RULE,
    positional_argument.RULE,
    unknown_keyword.RULE,
    autoretry_defeated.RULE,
    mark_before_work.RULE,
    get_in_task.RULE,
)

# Each pattern begins with plain text, which makes the search fast.
_RETRY = re.compile(rb"retry(?:(?<=\.retry)\b(?![.]| import)|(?<=autoretry)_for)")
_WAIT = re.compile(
    rb"\.(?:%b)\s*\(\s*(?:[)\d]|None|(?i:[\w.]*timeout)|%b)"
    % ("|".join(get_in_task.WAITS).encode(), "|".join(get_in_task.WAIT_KEYWORDS).encode())
)
_RESULT_HINTS = (
    b"celery",
    b".delay",
    b"apply_async",
    b"send_task",
    b"AsyncResult",
    b"result.get(t",
)


def could_start_a_finding(source: bytes) -> bool:
    if _RETRY.search(source):
        return True
    return any(hint in source for hint in _RESULT_HINTS) and bool(_WAIT.search(source))
