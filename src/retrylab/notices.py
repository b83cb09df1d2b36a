"""Tell the person who is waiting what for. A notice goes away when the wait is over."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Show = Callable[[str], None]


def _in_a_terminal() -> Show:
    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    return show


places: list[Callable[[], Show]] = [_in_a_terminal]  # a notebook adds its own; the last is used


@contextlib.contextmanager
def notice() -> Iterator[Show]:
    """Yield a function that shows a text in place of the last."""
    shown: list[Show] = []

    def say(text: str) -> None:
        shown[:] = shown or [places[-1]()]
        shown[0](text)

    try:
        yield say
    finally:
        for show in shown:
            show("")
