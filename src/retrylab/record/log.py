"""Copy the worker's log, and what tasks print, into the trace under the attempt concerned."""

import copy
import logging
import re
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded
from kombu.utils.encoding import safe_str

from retrylab.record.describe import shorten
from retrylab.record.hidden_arguments import reprs_in
from retrylab.record.masking import MASK
from retrylab.record.patching import Function
from retrylab.record.recorder import Recorder, is_writing, recorder_or_none
from retrylab.trace import events as ev

LINE_CHARACTERS = 500
_OUTSIDE_BODY = "RuntimeWarning: Exception raised outside body"
_TRIES_AGAIN = re.compile(r"Failed operation \S+ Retrying|Connection to Redis lost: Retry")


def _delivery_recorder() -> Recorder | None:
    """Return the current delivery's recorder, if there is one.

    Lines outside a delivery are about start-up and the pool, and full of hosts and pids.
    """
    recorder = recorder_or_none()
    return recorder if recorder and recorder.stamp and not is_writing() else None


def copy_log_line(original: Function, logger: logging.Logger, record: logging.LogRecord) -> Any:
    recorder = _delivery_recorder()
    if recorder and record.name != "celery.redirected":  # which `copy_printed` has seen
        try:
            text = _without_hidden_arguments(recorder, record).getMessage()
        except SoftTimeLimitExceeded:  # meant for the task, wherever it happens to be
            raise
        except Exception:  # bad format arguments must not fail the task
            text = str(record.msg)
        if record.name.startswith("celery."):
            # The rest is advice or a traceback. Tasks that share a worker all read as `cell`.
            text = re.sub(r"\bcell_\d+\.", "cell.", text.partition("\n")[0])
            text = re.sub(r"\\nSee https?://docs\.celeryq[^']*", "", text)  # moves between releases
            text = re.sub(r" Job: \d+", "", text)  # a lost process's count of the pool's jobs
        elif record.name == "py.warnings" and _OUTSIDE_BODY in text:
            text = _OUTSIDE_BODY  # without its path and its traceback
        if again := _TRIES_AGAIN.match(text):  # how often depends on the length of an outage
            if again[0] in recorder.said_once:
                text = ""
            recorder.said_once.add(again[0])
        _record(recorder, record.levelname, text, printed=False)
    return original(logger, record)


def _without_hidden_arguments(recorder: Recorder, record: logging.LogRecord) -> logging.LogRecord:
    """Drop a task's hidden arguments from a line of Celery's own, however short they are."""
    if not (record.name.startswith("celery.") and (reprs := reprs_in(recorder.stamp))):
        return record
    record = copy.copy(record)
    if isinstance(record.args, dict):  # a project may add `%(args)s` to `LOG_RECEIVED` and others
        shown = {name.removesuffix("repr"): text for name, text in reprs.items()}
        record.args = record.args | shown
    elif record.name == "celery.pool" and record.levelno == logging.DEBUG and record.args:
        record.args = (MASK,) * len(record.args)  # the whole message, as it goes to the pool
    return record


def copy_printed(original: Function, *args: Any) -> Any:
    """Record printed text as whole lines, since `print` writes each argument separately."""
    if recorder := _delivery_recorder():
        *lines, recorder.unfinished_line = (recorder.unfinished_line + safe_str(args[-1])).split(
            "\n"
        )
        for line in lines:
            _record(recorder, "WARNING", line, printed=True)
        if len(recorder.unfinished_line) > 100 * LINE_CHARACTERS:
            finish_line(recorder)
    return original(*args)


def finish_line(recorder: Recorder) -> None:
    """Record any printed text that has no newline yet."""
    line, recorder.unfinished_line = recorder.unfinished_line, ""
    _record(recorder, "WARNING", line, printed=True)


def _record(recorder: Recorder, level: str, text: str, printed: bool) -> None:
    text = re.sub(r"\x1b\[[\d;]*m", "", text)  # colours, for a terminal
    if text.strip():
        recorder.record(ev.Logged(level, shorten(text.rstrip(), LINE_CHARACTERS), printed))
