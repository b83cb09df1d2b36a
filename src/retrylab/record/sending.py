"""Record each message that is sent, and each `revoke()`, by a caller and by a task alike."""

import functools
import inspect
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from celery.utils.time import maybe_iso8601, maybe_make_aware
from kombu.utils.functional import maybe_list

from retrylab.record import transactions
from retrylab.record.hidden_arguments import (
    Reprs,
    describe_with_reprs,
    hide_arguments,
    hide_in_signatures,
    reprs_in,
)
from retrylab.record.patching import Function
from retrylab.record.real_time import RealTime, celery_time, new_id
from retrylab.record.recorder import HEADER, Recorder, recorder_or_none
from retrylab.record.uninterrupted import raise_deferred_limit, untraced
from retrylab.trace import events as ev

CHORD_UNLOCK = "celery.chord_unlock"  # its arguments are Celery's own, and long
MAY_HOLD_HIDDEN = "hidden"  # in a stamp: the sender knew of hidden arguments
_DELAYING = "celery_delayed_"  # the exchanges of native delayed delivery


@dataclass
class _Sending:
    """The state of one `send_task` call, shared by the signals and wrappers that it passes."""

    app: Any
    countdown: Any
    reprs: Reprs
    began: float = field(default_factory=celery_time)
    began_at: float = field(default_factory=RealTime.monotonic)
    headers: Any = None
    body: Any = None
    first_reprs: Reprs = field(default_factory=dict)  # before other receivers saw the headers
    queue: str | None = ""
    broker: str = ""
    priority: int = 0
    waits_in_broker: bool = False

    def rewritten_reprs(self) -> Reprs:
        return dict(reprs_in(self.headers or {}).items() - self.first_reprs.items())


_sending: ContextVar[_Sending | None] = ContextVar("sending", default=None)
_signature = functools.cache(inspect.signature)


def send_task(original: Function, app: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        countdown = _signature(original).bind(app, *args, **kwargs).arguments.get("countdown")
    except TypeError:  # Celery is about to say so itself
        countdown = None
    token = _sending.set(_Sending(app, countdown, reprs_in(kwargs)))
    try:
        with untraced():
            return original(app, *args, **kwargs)
    finally:
        _sending.reset(token)
        raise_deferred_limit()


def before_publish(headers: Any, body: Any, exchange: Any, routing_key: str, **named: Any) -> None:
    """Stamp an outgoing message, and hide its arguments if the sender asked for that."""
    if not ((recorder := recorder_or_none()) and (sending := _sending.get())):
        return
    headers[HEADER] = {"scope": recorder.scope, "message": new_id()}
    sending.headers, sending.body, sending.first_reprs = headers, body, reprs_in(headers)
    sending.queue = "" if exchange else routing_key  # otherwise `route` finds out
    sending.waits_in_broker = str(getattr(exchange, "name", exchange)).startswith(_DELAYING)
    sending.priority = named["properties"].get("priority") or 0
    # Celery forgets `argsrepr` in a retry, whose arguments are no less secret.
    if recorder.stamp.get("of") == _task_and_id(headers, body):
        sending.reprs = reprs_in(recorder.stamp) | sending.reprs
    hide_in_signatures(recorder, body)
    stamp_reprs(recorder, sending.reprs, headers, body)
    if recorder.hidden:
        headers[HEADER][MAY_HOLD_HIDDEN] = "yes"


def after_publish(headers: Any, body: Any, **_: Any) -> None:
    if not ((recorder := recorder_or_none()) and (sending := _sending.get()) and HEADER in headers):
        return
    message = published(headers, body, sending.app, sending.began)
    # The message holds a date. A countdown gives the same delay without the clock's jitter.
    asked = sending.countdown
    agrees = asked and -0.1 <= message.delay - asked <= celery_time() - sending.began + 0.1
    if agrees or (asked and sending.waits_in_broker):
        message = replace(message, delay=max(0, asked))
    recorder.record(
        replace(
            message,
            queue=sending.queue,
            broker=sending.broker,
            priority=sending.priority,
            waits_in_broker=sending.waits_in_broker,
            transactions=transactions.sending_from(recorder),
            at=sending.began_at,
        )
    )


def published(headers: Mapping[str, Any], body: Any, app: Any, sent: float) -> ev.Published:
    """Build the event for a stamped message from its headers and body."""
    fields, args, kwargs, embedded = parts_of(headers, body)
    arguments = describe_with_reprs(reprs_in(headers[HEADER]), args, kwargs)
    delay = 0.0
    if eta := fields.get("eta"):
        due = maybe_make_aware(maybe_iso8601(eta), app.conf.timezone)  # as the worker reads it
        delay = max(0, round(due.timestamp() - sent, 1))
    polls = [*_ids_in(kwargs["result"])] if kwargs and fields["task"] == CHORD_UNLOCK else []
    return ev.Published(
        message=headers[HEADER]["message"],
        task_id=str(fields["id"]),
        task=fields["task"],
        arguments="the chord's header" if polls else arguments,
        retries=fields.get("retries") or 0,
        delay=delay,
        followers=_followers(embedded or {}),
        callbacks=[each["task"] for each in maybe_list((embedded or {}).get("callbacks")) or ()],
        polls=polls,
        polls_for_ever=bool(polls) and kwargs.get("max_retries") is None,
    )


def parts_of(headers: Mapping[str, Any], body: Any) -> tuple[Mapping[str, Any], Any, Any, Any]:
    """Return a message's fields, args, kwargs and workflow. Protocol 1 has all in the body."""
    if isinstance(body, Mapping):
        return body, body.get("args"), body.get("kwargs"), body
    args, kwargs, embedded = body
    return headers, args, kwargs, embedded


def stamp_reprs(recorder: Recorder, reprs: Reprs, headers: Any, body: Any) -> None:
    """Hide what `reprs` stand in for, and put them in the stamp for the worker and any retry."""
    if reprs and HEADER in headers:
        headers[HEADER] |= {**reprs, MAY_HOLD_HIDDEN: "yes", "of": _task_and_id(headers, body)}
        hide_arguments(recorder, reprs, *parts_of(headers, body)[1:3])


def _task_and_id(headers: Mapping[str, Any], body: Any) -> str:
    fields = body if isinstance(body, Mapping) else headers
    return f"{fields.get('task')} {fields.get('id')}"


def _followers(embedded: Mapping[str, Any]) -> dict[str, str]:
    """Return the names, by id, of the rest of a message's chain and of its chord's body."""
    return dict(_tasks_in([*reversed(embedded.get("chain") or ()), embedded.get("chord")]))


def _tasks_in(signatures: Any) -> Iterator[tuple[str, str]]:
    """Yield the id and name of each task in a list of signatures, and in those that they nest."""
    for signature in signatures if isinstance(signatures, list | tuple) else [signatures]:
        if not isinstance(signature, dict):
            continue
        if signature.get("subtask_type"):
            for part in ("tasks", "header", "body"):
                yield from _tasks_in(signature["kwargs"].get(part))
        elif "task_id" in signature.get("options", ()):
            yield signature["options"]["task_id"], signature["task"]


def _ids_in(results: Any) -> Iterator[str]:
    """Yield the task ids in serialised results, which read `((id, parent), members)`."""
    for (task_id, _), members in results:
        yield from _ids_in(members) if members else [task_id]


def publish(original: Function, producer: Any, *args: Any, **kwargs: Any) -> Any:
    sending, recorder = _sending.get(), recorder_or_none()
    # A receiver of `before_task_publish` may have rewritten the reprs since ours ran.
    if sending and recorder and (changed := sending.rewritten_reprs()):
        stamp_reprs(recorder, sending.reprs | changed, sending.headers, sending.body)
    sent = original(producer, *args, **kwargs)
    if sending:
        sending.broker = str(producer.connection.virtual_host)
    return sent


def route(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Note which queue kombu's Redis transport routed the message to."""
    queues = original(*args, **kwargs)
    if sending := _sending.get():
        sending.queue = None if not queues else "" if len(queues) > 1 else next(iter(queues))
    return queues


def revoke(original: Function, control: Any, task_id: Any, *args: Any, **kwargs: Any) -> Any:
    if recorder := recorder_or_none():
        for each in maybe_list(task_id) or ():
            recorder.note(ev.Revoked(str(each)))
        recorder.flush()
    return original(control, task_id, *args, **kwargs)
