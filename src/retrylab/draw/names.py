"""Short, stable names for the tasks and attempts of a trace, in place of their ids."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import takewhile
from string import ascii_lowercase
from typing import TypeVar

from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace

T = TypeVar("T")

_NUMBERED = re.compile(r"(?<![\w.-])[\w.-]+ #\d+")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def seconds(delay: float) -> str:
    exact = f"{round(delay, 3):,.12g} s"
    return f"{exact} ({delay / 3600:,.1f} h)".replace(".0 h", " h") if delay >= 3600 else exact


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def left_out(cut: ev.Cut) -> str:
    count = f"{cut.count:,} more" if cut.count else "the rest"
    return f"the lab stops recording after {cut.limit} {cut.what}, and leaves out {count}"


class Names:
    def __init__(self, trace: Trace) -> None:
        messages = trace.of(ev.Published)
        self.several_workers = len(trace.workers) > 1 or any(
            isinstance(change, ev.WorkerJoined) for change in trace.worker_changes
        )
        self.several_tasks = len(trace.tasks) + len(trace.unsent) > 1

        # A task goes by the last part of its name, unless another does too.
        self._functions: dict[str, str] = {}
        full_names = {*(message.task for message in messages), *trace.unsent.values()}
        for namesakes in grouped(full_names, _last_part):
            self._functions |= {n: n if namesakes[1:] else _last_part(n) for n in namesakes}

        self.several_calls = max(len(full_names), len(trace.tasks)) > 1

        # `replace` can send another task under the same id.
        self._numbers: dict[tuple[str, str], str] = {}
        every_call = dict.fromkeys((message.task, message.task_id) for message in messages)
        for calls in grouped(every_call, lambda call: call[0]):
            for number, call in enumerate(calls, 1):
                self._numbers[call] = f"#{number}" if calls[1:] else ""
        self._by_arguments: dict[str, str] = {}
        for firsts in grouped(trace.tasks.values(), lambda message: message.task):
            parts = _differing_parts([message.arguments for message in firsts])
            for first, part in zip(firsts, parts, strict=False):
                self._by_arguments[self._sent_as(first)] = f"{self._functions[first.task]}({part})"
        self._first = trace.tasks
        self._tasks = {task_id: self._sent_as(first) for task_id, first in trace.tasks.items()}
        for task_id, name in trace.unsent.items():
            self._tasks[task_id] = f"{self._functions[name]} (not sent)"

        # A forked retry gives one task several messages with one retry count: 2a, 2b.
        self._messages: dict[ev.Published, str] = {}
        for twins in grouped(messages, lambda m: (m.task_id, m.task, m.retries)):
            for index, message in enumerate(twins):
                letter = ascii_lowercase[index % 26] * (index // 26 + 1) if twins[1:] else ""
                self._messages[message] = f"attempt {message.retries + 1}{letter}"

        self.attempts: dict[Attempt, str] = {}
        self._without_task: dict[Attempt, str] = {}
        taken = [
            trace.deliveries[e.strand]
            for e in trace.of(ev.Received)
            if e.strand in trace.deliveries
        ]
        for deliveries in grouped(taken, lambda attempt: attempt.message):
            for number, attempt in enumerate(deliveries, 1):
                again = f" again (delivery {number})" if number > 1 else ""
                self.attempts[attempt] = self.message(attempt.message) + again
                self._without_task[attempt] = self._messages[attempt.message] + again

    def _sent_as(self, message: ev.Published) -> str:
        return f"{self._functions[message.task]} {self.number(message)}".strip()

    def number(self, message: ev.Published) -> str:
        """Return a call's number, such as "#2", or nothing if its task was called only once."""
        return self._numbers[message.task, message.task_id]

    def message(self, message: ev.Published) -> str:
        return f"{self._sent_as(message)}, {self._messages[message]}"

    def briefly(self, attempt: Attempt) -> str:
        """Name an attempt, and leave out its task's name if the trace has only one call."""
        return (self.attempts if self.several_calls else self._without_task)[attempt]

    def worker(self, name: str) -> str:
        return name if self.several_workers else "the worker"

    def of_worker(self, attempt: Attempt) -> str:
        return f" of {attempt.worker}" if self.several_workers else ""

    def whose(self, worker: str) -> str:
        return f"{worker}'s " if self.several_workers else ""

    def function(self, task_id: str) -> str:
        """Name a task without the number that tells its calls apart."""
        first = self._first.get(task_id)
        return self._functions[first.task] if first else self.task(task_id)

    def task(self, task_id: str) -> str:
        return self._tasks.get(task_id, "a task outside this picture")

    def tasks(self, task_ids: list[str]) -> str:
        few = len(task_ids) <= 3
        return ", ".join(map(self.task, task_ids)) if few else f"a group of {len(task_ids):,}"

    def call(self, message: ev.Published) -> str:
        return f"{self._functions[message.task]}({message.arguments})"

    def is_named_by_arguments(self, message: ev.Published) -> bool:
        return self._sent_as(message) in self._by_arguments

    def by_arguments(self, text: str) -> str:
        """Replace "crawl #1" with "crawl(a)", where a short argument tells the calls apart."""
        return _NUMBERED.sub(lambda name: self._by_arguments.get(name[0], name[0]), text)

    def without_ids(self, text: str) -> str:
        """Replace each task's UUID in a text with the task's name."""
        # Only Celery's own ids, since one that the learner chose may be any word.
        return _UUID.sub(
            lambda m: f"<id of {self.task(m[0])}>" if m[0] in self._tasks else m[0], text
        )


def _differing_parts(calls: list[str]) -> list[str]:
    """Return the words in which the calls differ, or nothing unless they are short and distinct."""
    words = [re.findall(r"\w+|\W", call) for call in calls]
    for _ in "from the start", "and from the end":
        shared = len(list(takewhile(lambda nth: len(set(nth)) == 1, zip(*words, strict=False))))
        words = [each[shared:][::-1] for each in words]
    parts = ["".join(each) for each in words]
    is_short = all(re.fullmatch(r"[\w .,/-]{1,12}", part) for part in parts)
    return parts if is_short and len(set(parts)) == len(parts) else []


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def grouped(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
