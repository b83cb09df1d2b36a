"""Remembering answers in a way that makes recursion end."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

MAX_DEPTH = 60

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer", bound=Hashable)


class Memo(Generic[Question, Answer]):
    """A question that leads back to itself, or through too many others, has no answers."""

    def __init__(self, compute: Callable[[Question], Iterable[Answer]]) -> None:
        self._compute = compute
        self._answers: dict[Question, list[Answer]] = {}
        self._depth = 0

    def __call__(self, question: Question) -> list[Answer]:
        if question not in self._answers:
            if self._depth >= MAX_DEPTH:
                return []
            self._answers[question] = []
            self._depth += 1
            self._answers[question] = list(dict.fromkeys(self._compute(question)))
            self._depth -= 1
        return self._answers[question]
