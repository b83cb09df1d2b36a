"""Record a task that runs for several messages at once, as those of celery-batches do.

Such a task goes past Celery's tracer. It sends the signals itself, with the requests as arguments.
"""

from collections.abc import Iterator
from typing import Any

from retrylab.record.describe import describe
from retrylab.record.recorder import Recorder, recorder_or_none, stamp_in
from retrylab.trace import events as ev


def started(task: Any, args: Any = (), **_: Any) -> None:
    for recorder in _deliveries_in(task, args):
        recorder.record(ev.Started(task.name, bool(task.acks_late)))


def ended(task: Any, args: Any = (), retval: Any = None, state: str = "", **_: Any) -> None:
    for recorder in _deliveries_in(task, args):
        if state == "SUCCESS":
            recorder.note(ev.Ended("returned", describe(retval)))
        else:  # the signal does not say what
            recorder.note(ev.Ended("raised", "an exception, in its batch", "Exception"))
        recorder.record(ev.Finished())


def _deliveries_in(task: Any, args: Any) -> Iterator[Recorder]:
    recorder = recorder_or_none()
    if recorder and not task.request.id and args and isinstance(args[0], list):
        for request in args[0]:
            if stamp := stamp_in(getattr(request, "request_dict", None)):
                yield recorder.for_delivery(stamp)
