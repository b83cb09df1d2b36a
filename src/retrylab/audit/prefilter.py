"""Search each file's bytes for hints, to decide whether it is worth parsing.

Only names that Celery or Python chose are searched for.
"""

import re
from collections.abc import Iterator
from enum import StrEnum, auto

WAITS = ("get", "wait", "join", "join_native")
WAIT_KEYWORDS = (
    "timeout",
    "propagate",
    "interval",
    "disable_sync_subtasks",
    "on_message",
    "callback",
)


class Hint(StrEnum):
    """What a file may contain, judging by its bytes."""

    ENTRY_POINT = auto()  # the rules are run from this file
    COMMENT = auto()
    MAKES_A_TASK = auto()
    DECLARES_A_TASK = auto()  # narrower, since each such file is parsed to count its tasks
    MAKES_AN_APP = auto()
    SETS_TASK_BASE = auto()
    CURRENT_TASK = auto()
    TASK_SIGNAL = auto()  # whose sender is the task
    HANDLES_OPTIONS = auto()  # reads or sets tasks' retry options away from their decorators


# A pattern that begins with plain text is searched many times faster, hence the look-behinds.
_ABOUT_RETRIES = {
    Hint.ENTRY_POINT: re.compile(
        rb"""(?x) retr(?: (?<=\.retr)y[ \t]*[(\r\n\#] | (?<=autoretr)y_for
        | y_(?:backoff|jitter|kwargs) | (?<=default_retr)y_delay )"""
    ),
    Hint.COMMENT: re.compile(rb"#\s*(?i:retry.?lab)"),
    Hint.HANDLES_OPTIONS: re.compile(
        rb"""(?x) retry_(?: (?<=\.retry_)(?:backoff|jitter|kwargs) | on_worker_lost
        | (?:backoff|backoff_max|jitter|kwargs)["']\s*[,)] )"""
    ),
}
_ABOUT_TASKS = {
    Hint.MAKES_A_TASK: re.compile(rb"task\b(?:(?<=\.task)|(?<=shared_task))"),
    Hint.DECLARES_A_TASK: re.compile(
        rb"ask(?:(?<=shared_task)|(?<=periodic_task)"
        rb"|(?<=\.task)[ \t]*[(\r\n#]|(?<=Task)[\w., ]*\):)"
    ),
    Hint.SETS_TASK_BASE: re.compile(rb"ask(?:(?<=\btask)_cls|(?<=\.Task))\s*=(?!=)"),
    Hint.CURRENT_TASK: re.compile(rb"current_(?:worker_)?task"),
    Hint.TASK_SIGNAL: re.compile(rb"task_(?:failure|prerun|postrun|success)\b"),
}
_IN_A_DECORATOR = re.compile(rb"@[\w.]+\((?:(?!def ).)*?max_retries", re.DOTALL)
_WAIT = re.compile(
    rb"\.(?:%b)\s*\(\s*(?:[)\d]|None|(?:%b)\s*=)"
    % ("|".join(WAITS).encode(), "|".join(WAIT_KEYWORDS).encode())
)
# These are searched only in the few files that seem to wait, or that make a task.
_CELERY_NEARBY = re.compile(rb"ask(?:(?<=\bTask)|(?<=\.Task))\)|\.get\(\s*(?:timeout|propagate)=")
_KEEPS_A_RESULT = re.compile(
    rb"""send_task | \.si?\(
    | (return\ |[=,(\[]\s*)[\w.]+\.(delay|apply_async)\(  # not a statement that drops the result
    | [)\]]\s*\.(delay|apply_async)\(
    | \.(delay|apply_async)\(.*\)\.""",
    re.VERBOSE,
)
_SEND = re.compile(rb"\.(?:si?|delay|apply_async|send_task)\(")


def hints_in(source: bytes) -> set[Hint]:
    hints: set[Hint] = set()
    if b"etr" in source:
        hints.update(_matching(_ABOUT_RETRIES, source))
        if b"max_retries" in source and _IN_A_DECORATOR.search(source):
            hints.add(Hint.ENTRY_POINT)
        if b"retry_" in source and (b"task_annotations" in source or b"_ANNOTATIONS" in source):
            hints.add(Hint.HANDLES_OPTIONS)
    if b"ask" in source:
        hints.update(_matching(_ABOUT_TASKS, source))
    if Hint.SETS_TASK_BASE in hints or b"Celery(" in source:
        hints.add(Hint.MAKES_AN_APP)
    # Null bytes mean UTF-16 or the like, in which no search would match.
    if b"\0" in source or _may_wait(source, Hint.MAKES_A_TASK in hints):
        hints.add(Hint.ENTRY_POINT)
    return hints


def _matching(patterns: dict[Hint, re.Pattern[bytes]], source: bytes) -> Iterator[Hint]:
    return (hint for hint, pattern in patterns.items() if pattern.search(source))


def _may_wait(source: bytes, makes_a_task: bool) -> bool:
    """Whether the file may wait for a Celery result."""
    waits = _WAIT.search(source)
    if waits and (makes_a_task or _CELERY_NEARBY.search(source)):
        return True
    if not (waits or makes_a_task):
        return False
    if b"AsyncResult" in source or b"GroupResult" in source:
        return True
    sends = (match.start() for match in _SEND.finditer(source))
    return any(_KEEPS_A_RESULT.search(source, max(0, at - 200), at + 200) for at in sends)
