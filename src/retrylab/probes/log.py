"""Copy the worker's log into the trace, under the attempt that each line is about."""

import logging
import re
from typing import Any

from celery import signals
from celery.utils.log import LoggingProxy
from kombu.utils.encoding import safe_str

from retrylab.probes.around import Function, around
from retrylab.probes.describe import shorten
from retrylab.probes.recorder import current_recorder
from retrylab.trace import events as ev

LINE_CHARACTERS = 500


class TraceHandler(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        recorder = current_recorder()
        if recorder.strand == ev.CALLER:  # start-up and pool chatter, full of hosts and pids
            return False
        try:
            text = record.getMessage()
        except (TypeError, ValueError):  # bad format arguments must not fail the task
            text = str(record.msg)
        printed = record.name == "celery.redirected"
        if record.name.startswith("celery.") and not printed:
            # The rest is advice or a traceback. Tasks that share a worker all read as `cell`.
            text = re.sub(r"\bcell_\d+\.", "cell.", text.partition("\n")[0])
            text = re.sub(r"\\nSee https?://docs\.celeryq[^']*", "", text)  # moves between releases
            text = re.sub(r" Job: \d+", "", text)  # a lost process's count of the pool's jobs
        if text.strip():
            text = shorten(text.rstrip("\n"), LINE_CHARACTERS)
            recorder.record(ev.Logged(record.levelname, text, printed))
        return True


def install() -> None:
    # Celery 5.2 cannot format a failure's traceback on Python 3.11, and would print that instead.
    logging.raiseExceptions = False
    signals.after_setup_logger.connect(_attach)
    signals.after_setup_task_logger.connect(_attach)
    around(LoggingProxy, "write", _write_whole_lines)


def _write_whole_lines(original: Function, stream: Any, text: object) -> int:
    """Celery would log each argument of `print` as a line of its own."""
    recorder = current_recorder()
    lines, _, rest = (recorder.unfinished_line + safe_str(text)).rpartition("\n")
    recorder.unfinished_line = rest[:LINE_CHARACTERS]
    for line in lines.splitlines():
        original(stream, line)
    return len(safe_str(text))


def _attach(logger: logging.Logger, **_: Any) -> None:
    logger.addHandler(TraceHandler())
