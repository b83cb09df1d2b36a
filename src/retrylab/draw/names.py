"""Short, stable names for the tasks and attempts of a trace, in place of their ids."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from string import ascii_lowercase
from typing import TypeVar

from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace

T = TypeVar("T")


def short_name(message: ev.Published) -> str:
    return message.task.rpartition(".")[2]


def short_url(url: str) -> str:
    return url.removeprefix("https://")


class Names:
    def __init__(self, trace: Trace) -> None:
        self.several_tasks = len(trace.tasks) + len(trace.unsent) > 1
        self.tasks: dict[str, str] = {}
        for namesakes in _grouped(trace.tasks.values(), short_name):
            for number, message in enumerate(namesakes, 1):
                suffix = f" #{number}" if len(namesakes) > 1 else ""
                self.tasks[message.task_id] = short_name(message) + suffix
        for task_id, name in trace.unsent.items():
            self.tasks[task_id] = f"{name.rpartition('.')[2]} (not sent)"

        # A forked retry gives one task several messages with one retry count: 2a, 2b.
        self._messages: dict[ev.Published, str] = {}
        for twins in _grouped(trace.of(ev.Published), lambda m: (m.task_id, m.retries)):
            for index, message in enumerate(twins):
                letter = ascii_lowercase[index % 26] * (index // 26 + 1) if twins[1:] else ""
                self._messages[message] = f"attempt {message.retries + 1}{letter}"

        self.attempts: dict[Attempt, str] = {}
        for deliveries in _grouped(trace.attempts, lambda attempt: attempt.message):
            for number, attempt in enumerate(deliveries, 1):
                again = f" again (delivery {number})" if number > 1 else ""
                self.attempts[attempt] = self.message(attempt.message) + again

    def message(self, message: ev.Published) -> str:
        return f"{self.tasks[message.task_id]}, {self._messages[message]}"

    def task(self, task_id: str) -> str:
        return self.tasks.get(task_id, "a task that was never sent")

    def call(self, message: ev.Published) -> str:
        return f"{self.tasks[message.task_id].partition(' #')[0]}({message.arguments})"

    def without_ids(self, text: str) -> str:
        for task_id, name in self.tasks.items():
            if len(task_id) == 36:  # an id of the learner's choosing may be any word
                text = text.replace(task_id, f"<id of {name}>")
        return text


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
