"""The faults that a crash test injects, and the steps of a task at which it injects them."""

from dataclasses import dataclass
from typing import NamedTuple

AFTER = -1  # the `command` of the moment after a task's last line
PLAN = "crash"  # in a message's stamp: its run, and the fault with its place and visit, if any

FAULTS = {
    "kill": "the process was killed",
    "duplicate": "a second copy ran",
    "rival": "a rival task ran",
}


class Place(NamedTuple):
    file: str  # empty for a cell
    line: int
    command: int = 0  # 0 is just before the line, and 2 before its second command or request
    leaving: bool = False  # the `with` block that begins on that line


@dataclass(frozen=True)
class Step:
    """One visit to a place in a task's source, where a fault can be injected."""

    place: Place
    previous: Place | None
    visit: int = 1  # a loop, or a retry, comes to a place again
    what: str = ""  # the command

    def __str__(self) -> str:
        here, last = self.place, self.previous
        if here.command == AFTER:
            text = f"just after {_line(here)}"
        elif here.command:
            command = f"its {_ordinal(here.command)} command ({self.what})"
            text = f"within {_line(here)}, before {command}"
        elif here.leaving or last is None:
            text = f"just before {_line(here)}"
        elif last.file == here.file and not last.leaving:
            text = f"between lines {last.line} and {here.line}{here.file and f' of {here.file}'}"
        else:
            text = f"between {_line(last)} and {_line(here)}"
        return text if self.visit == 1 else f"{text} (the {_ordinal(self.visit)} time there)"


def _line(place: Place) -> str:
    line = f"line {place.line}{place.file and f' of {place.file}'}"
    return f"the end of the `with` on {line}" if place.leaving else line


def _ordinal(number: int) -> str:
    return {1: "first", 2: "second", 3: "third"}.get(number, f"no. {number}")
