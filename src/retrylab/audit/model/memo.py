"""Memoisation that is safe for recursive look-ups."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

MAX_DEPTH = 60

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result", bound=Hashable)


class Memo(Generic[Key, Result]):
    """Caches a function's distinct results. A circular or too deep look-up gives none."""

    def __init__(self, compute: Callable[[Key], Iterable[Result]]) -> None:
        self._compute = compute
        self._results: dict[Key, list[Result]] = {}
        self._depth = 0

    def __call__(self, key: Key) -> list[Result]:
        if key not in self._results:
            if self._depth >= MAX_DEPTH:
                return []
            self._results[key] = []
            self._depth += 1
            self._results[key] = list(dict.fromkeys(self._compute(key)))
            self._depth -= 1
        return self._results[key]
