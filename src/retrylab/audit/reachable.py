"""Breadth-first search of a graph that may have cycles."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def reachable(starts: Iterable[Item], step: Callable[[Item], Iterable[Item]]) -> Iterator[Item]:
    """Yield `starts` and all that `step` leads to from them, once each and nearest first."""
    seen: set[Item] = set()
    queue = list(starts)
    for item in queue:
        if item not in seen:
            seen.add(item)
            yield item
            queue += step(item)
