"""The faults that a crash test injects, and the steps of a task at which it injects them."""

from dataclasses import dataclass, field
from typing import NamedTuple

PLAN = "crash"  # in a message's stamp: its run, and the fault with its step, if any
ANY_TABLE = "table *"  # what a query touches, if the lab cannot read its text

FAULTS = {
    "kill": "the process was killed",
    "kill-worker": "the worker was killed",
    "duplicate": "a second copy ran",
    "rival": "a rival task ran",
}
KILLS = ("kill", "kill-worker")


class Effect(NamedTuple):
    """Something that a task does outside its process."""

    what: str
    touches: tuple[str, ...] = ()  # Redis keys, tables or "files", as far as they are known
    only_reads: bool = False


END = Effect("the end")  # of the task's function, or of a hook that had effects


class Place(NamedTuple):
    file: str  # empty for a cell
    line: int
    leaving: bool = False  # the `with` block that begins on that line

    def __str__(self) -> str:
        line = f"line {self.line}{self.file and f' of {self.file}'}"
        return f"the end of the `with` on {line}" if self.leaving else line


@dataclass(frozen=True)
class Step:
    """The stretch of a task between two effects, where a fault can be injected."""

    place: Place  # of the effect that ends it
    previous: Place | None = field(compare=False)  # of the effect before, if there was one
    what: str  # the effect that ends it
    call: str  # that effect and the lines that led to it, which is the same in every run
    visit: int = 1  # a loop, or a retry, comes to a call again

    @property
    def is_last(self) -> bool:
        return self.what == END.what

    def __str__(self) -> str:
        if self.is_last:
            text = f"just after {self.place}"
        elif self.previous is None:
            text = f"just before {self.place}"
        elif self.previous == self.place:
            text = f"within {self.place}, before {self.what}"
        else:
            text = _between(self.previous, self.place)
        return text if self.visit == 1 else f"{text} (visit {self.visit})"


def span(first: Step, last: Step) -> str:
    """Describe the lines from one step to a later one."""
    if first == last:
        return str(first)
    start = first.previous or first.place
    if last.is_last:
        return f"anywhere from {'' if first.previous else 'before '}{start} to the end"
    if not first.previous and start == last.place:
        return f"before or within {start}"
    if not first.previous:
        return f"anywhere from before {start} up to {last.place}"
    return f"within {start}" if start == last.place else _between(start, last.place)


def _between(start: Place, end: Place) -> str:
    if start.file == end.file and start.line > end.line and not end.leaving:  # a loop or a helper
        return f"after {start} and before {end._replace(file='')}"
    if start.file != end.file or start.leaving or end.leaving:
        return f"between {start} and {end}"
    return f"between lines {start.line} and {end.line}{end.file and f' of {end.file}'}"
