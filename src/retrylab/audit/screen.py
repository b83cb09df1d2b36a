"""The search of each file's bytes, which decides whether it is worth parsing.

It looks only for names that Celery or Python chose.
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


class Sign(StrEnum):
    START = auto()  # of a finding
    COMMENT = auto()  # that silences one
    MAKES_A_TASK = auto()
    MAKES_AN_APP = auto()
    NAMES_A_BASE = auto()
    CURRENT_TASK = auto()
    HEARS_OF_TASKS = auto()  # by a signal, whose sender is the task
    HANDLES_OPTIONS = auto()  # reads or sets tasks' retry options away from their decorators


# A pattern that begins with plain text is searched many times faster, hence the look-behinds.
_ABOUT_RETRIES = {
    Sign.START: re.compile(
        rb"""(?x) retr(?: (?<=\.retr)y[ \t]*[(\r\n\#] | (?<=autoretr)y_for
        | y_(?:backoff|jitter|kwargs) | (?<=default_retr)y_delay )"""
    ),
    Sign.COMMENT: re.compile(rb"#\s*(?i:retry.?lab)"),
    Sign.HANDLES_OPTIONS: re.compile(
        rb"""(?x) retry_(?: (?<=\.retry_)(?:backoff|jitter|kwargs) | on_worker_lost
        | (?:backoff|backoff_max|jitter|kwargs)["']\s*[,)] )"""
    ),
}
_ABOUT_TASKS = {
    Sign.MAKES_A_TASK: re.compile(rb"task\b(?:(?<=\.task)|(?<=shared_task))"),
    Sign.NAMES_A_BASE: re.compile(rb"ask(?:(?<=\btask)_cls|(?<=\.Task))\s*=(?!=)"),
    Sign.CURRENT_TASK: re.compile(rb"current_(?:worker_)?task"),
    Sign.HEARS_OF_TASKS: re.compile(rb"task_(?:failure|prerun|postrun|success)\b"),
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


def signs_in(source: bytes) -> set[Sign]:
    signs: set[Sign] = set()
    if b"etr" in source:
        signs.update(_shown(_ABOUT_RETRIES, source))
        if b"max_retries" in source and _IN_A_DECORATOR.search(source):
            signs.add(Sign.START)
        if b"retry_" in source and (b"task_annotations" in source or b"_ANNOTATIONS" in source):
            signs.add(Sign.HANDLES_OPTIONS)
    if b"ask" in source:
        signs.update(_shown(_ABOUT_TASKS, source))
    if Sign.NAMES_A_BASE in signs or b"Celery(" in source:
        signs.add(Sign.MAKES_AN_APP)
    # Null bytes mean UTF-16 or the like, in which no search would match.
    if b"\0" in source or _may_wait(source, Sign.MAKES_A_TASK in signs):
        signs.add(Sign.START)
    return signs


def _shown(patterns: dict[Sign, re.Pattern[bytes]], source: bytes) -> Iterator[Sign]:
    return (sign for sign, pattern in patterns.items() if pattern.search(source))


def _may_wait(source: bytes, makes_a_task: bool) -> bool:
    waits = _WAIT.search(source)
    if waits and (makes_a_task or _CELERY_NEARBY.search(source)):
        return True
    if not (waits or makes_a_task):
        return False
    if b"AsyncResult" in source or b"GroupResult" in source:
        return True
    sends = (match.start() for match in _SEND.finditer(source))
    return any(_KEEPS_A_RESULT.search(source, max(0, at - 200), at + 200) for at in sends)
