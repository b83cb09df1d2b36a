"""Traces built by hand, larger and stranger than any lesson's, to test how timelines fold."""

import itertools

from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

LONG = "WWWW a very long message, " * 40


def attempt(sent, *steps, worker="worker", alone=True):
    """The events of one delivery of `sent`. Each step is a class of event and its arguments."""
    common = {"strand": f"{sent.message} on {worker}", "worker": worker}
    events = [ev.Received(sent.message, alone, **common), ev.Started(sent.task, **common)]
    for step in steps:
        events.append(type(step)(**vars(step) | common))
    return [*events, ev.Finished(**common)]


def send(name, number=0, **message):
    message.setdefault("arguments", str(number))
    retries = message.get("retries", 0)
    return ev.Published(f"{name} {number}.{retries}", f"{name} {number}", name, **message)


def returns(sent, value="'done'"):
    return ev.Ended("returned", value), ev.Wrote(sent.task_id, "SUCCESS", value)


def fails(sent, exception, text="no"):
    error = f"{exception}: {text}"
    raised = ev.Raised(0, exception, "tasks.py:9", f"raise {exception}({text!r})", error, line=9)
    ended = ev.Ended("raised", error, exception, serial=0)
    return raised, ended, ev.Wrote(sent.task_id, "FAILURE", error)


def handled(serial, exception="KeyError", place="helpers.py:7"):
    """An exception that is caught at `place`, while the task's own function is on line 5."""
    raised = ev.Raised(serial, exception, f"helpers.py:{serial}", "x[key]", exception, line=5)
    return raised, ev.Caught(serial, place, f"except {exception}:", line=5)


def swallows(serial=0):
    raised = ev.Raised(serial, "Retry", "tasks.py:3", "self.retry()", "Retry", is_retry=True)
    return raised, ev.Caught(serial, "tasks.py:4", "except Exception:", line=4)


def traced(events, problem=None):
    writes = (event for event in events if isinstance(event, ev.Wrote))
    return Trace(events, {w.task_id: Stored(w.state, w.value) for w in writes}, problem)


def retrying(delays):
    sent = send("fetch")
    events = [sent]
    for retries, delay in enumerate(delays, 1):
        again = send("fetch", retries=retries, delay=delay)
        ended = ev.Ended("raised", "Retry", "Retry", is_retry=True)
        steps = *handled(1, "SiteDown", "tasks.py:5"), again, ended, ev.Wrote(sent.task_id, "RETRY")
        events += attempt(sent, *steps)
        sent = next(e for e in reversed(events) if isinstance(e, ev.Published))
    return traced([*events, *attempt(sent, *fails(sent, "SiteDown"))])


def many_tasks():
    """300 tasks, among which three go wrong, each in its own way."""
    messages = [send("fetch", number) for number in range(300)]
    steps = {sent: returns(sent) for sent in messages}
    steps[messages[100]] = fails(messages[100], "ValueError")
    steps[messages[150]] = *swallows(), *returns(messages[150])
    steps[messages[200]] = (ev.Intervened("lost", "the process that ran the task is lost"),)
    return traced([*messages, *(e for sent in messages for e in attempt(sent, *steps[sent]))])


def harmless_exceptions():
    sent = send("checkout")
    noise = [event for serial in range(1, 121) for event in handled(serial)]
    steps = *noise[:120], send("email"), *noise[120:], *returns(sent)
    return traced([sent, *attempt(sent, *steps)])


def long_texts():
    """Every text is too long, and every task has a problem and an error of its own."""
    events = []
    for number, letters in enumerate(itertools.permutations("abcd")):
        name = "".join(letters) * 20
        sent = send(name, number, arguments=LONG)
        steps = ev.Logged("INFO", LONG, printed=True), *swallows(1), ev.Noted(name + LONG)
        events += [sent, *attempt(sent, *steps, *fails(sent, f"Error_{name[:4]}", LONG))]
    return traced(events, problem=LONG)


def many_workers():
    events = []
    for number in range(7):
        sent, worker = send("fetch", number), f"worker-with-a-long-name-{number}"
        command = ev.Command(["GET", "key"], "None")
        events += [sent, *attempt(sent, command, *returns(sent), worker=worker)]
    return traced(events)


LARGE = {
    "retries": lambda: retrying([2**power for power in range(12)] + [3600] * 38),
    "tasks": many_tasks,
    "harmless": harmless_exceptions,
    "long": long_texts,
    "workers": many_workers,
}
