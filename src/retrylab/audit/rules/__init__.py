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
_RETRY = re.compile(rb"retry(?:(?<=\.retry)[ \t]*[(\r\n#]|(?<=autoretry)_for)")
_WAIT = re.compile(
    rb"\.(?:%b)\s*\(\s*(?:[)\d]|None|(?i:[\w.]*timeout)|%b)"
    % ("|".join(get_in_task.WAITS).encode(), "|".join(get_in_task.WAIT_KEYWORDS).encode())
)
# Searched only in the few files that seem to wait.
_HOLDS_A_RESULT = re.compile(
    rb"""@[\w.]*task | Task\) | (Async|Group)Result | send_task | result\.get\(time | \.si?\(
    | (return\ |[=,(\[]\s*)[\w.]+\.(delay|apply_async)\(  # not a statement that drops the result
    | [)\]]\s*\.(delay|apply_async)\(
    | \.(delay|apply_async)\(.*\)\.""",
    re.VERBOSE,
)


def could_start_a_finding(source: bytes) -> bool:
    return bool(_RETRY.search(source) or (_WAIT.search(source) and _HOLDS_A_RESULT.search(source)))
