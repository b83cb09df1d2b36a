"""A crash test's report: the task's source, with a mark at each step for each fault."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike

from retrylab import limits
from retrylab.draw.markup import Figure, highlighted_lines, render
from retrylab.draw.names import counted
from retrylab.draw.timeline import Timeline
from retrylab.trace.crash import AFTER, Step


@dataclass(frozen=True, eq=False, repr=False)
class Failure:
    """A run in which the check failed. With no `fault`, nothing had disturbed it."""

    fault: str | None
    step: Step | None
    finding: str
    timeline: Timeline

    @property
    def file(self) -> str | None:
        return self.step.place.file if self.step else None

    @property
    def line(self) -> int | None:
        """The line before or within which the fault came, or the last line if it came after."""
        return self.step.place.line if self.step else None

    def __repr__(self) -> str:
        return self.finding


@dataclass(repr=False)
class CrashReport:
    name: str
    faults: Sequence[str]
    sources: Mapping[str, Mapping[int, str]]  # by file and line, of the functions that ran
    steps: int  # all that there were, tried or not
    tried: dict[tuple[Step, str], Failure | None]
    undisturbed: Failure | None = None

    @property
    def failures(self) -> list[Failure]:
        return [failure for failure in (*self.tried.values(), self.undisturbed) if failure]

    @property
    def not_tried(self) -> int:
        """The number of runs that were left out, counting one for each step and fault."""
        return self.steps * len(self.faults) - len(self.tried)

    def __bool__(self) -> bool:
        return not self.failures

    def _headline(self) -> str:
        if not self.tried and self.undisturbed:
            return f"{self.name} fails with no fault, so none was tried."
        if not self.tried:
            return f"No fault could be tried, so this says nothing about {self.name}."
        runs = counted(len(self.tried), "run")
        failed = sum(map(bool, self.tried.values()))
        return (
            f"{self.name} failed in {failed} of {runs}."
            if failed
            else f"{self.name} held in {runs}."
        )

    def _scope(self) -> Iterator[str]:
        if not self.tried:
            return
        steps = counted(len({step for step, _ in self.tried}), "step")
        yield f"Tried: {' and '.join(self.faults)}, at {steps}, with one fault in each run."
        if self.not_tried:
            yield (
                f"Not tried: {counted(self.not_tried, 'run')}. A line is tried the first"
                f" {limits.CRASH_VISITS} times that it runs, up to {limits.CRASH_STEPS} steps in"
                " all. A run does not count if it misses its step, or if the pause uses up a time"
                " limit."
            )
        if any(len(marks) > 1 for *_, outcomes in self._lines() for marks in outcomes):
            yield "Further marks on a line are for its commands, and for its coming round again."

    def _lines(self) -> Iterator[tuple[str, int | None, str, list[list[Failure | None]]]]:
        """Yield each file, line number and source line, with the outcomes there for each fault."""
        marks = defaultdict(list)
        for (step, fault), failure in self.tried.items():
            file, line, is_last = step.place.file, step.place.line, step.place.command == AFTER
            while is_last and line + 1 in self.sources[file]:  # below the whole function
                line += 1
            marks[file, line, is_last, fault].append(failure)
        for file, lines in self.sources.items():
            for number, text in sorted(lines.items()):
                yield file, number, text, [marks[file, number, False, f] for f in self.faults]
                if any(after := [marks[file, number, True, f] for f in self.faults]):
                    yield file, None, "# after its last step", after

    def __repr__(self) -> str:
        text = [self._headline(), *(f"- {failure}" for failure in self.failures)]
        if self.tried:
            columns = [max(len(fault), limits.CRASH_VISITS) + 1 for fault in self.faults]
            text += ["", "".join(map(str.ljust, self.faults, columns)).rstrip()]
            last_file = ""
            for file, number, source, outcomes in self._lines():
                if file != last_file:
                    text.append(f"{'':<{sum(columns)}}{(last_file := file)}")
                marks = ("".join("X" if failed else "." for failed in each) for each in outcomes)
                row = "".join(map(str.ljust, marks, columns))
                text.append(f"{row}{number or '':>3}  {source}".rstrip())
            text += ["", *self._scope()]
        return "\n".join(text)

    def figure(self) -> Figure:
        lines = list(self._lines()) if self.tried else []
        source = "".join(f"{text}\n" for _, _, text, _ in lines)
        *code, _ = highlighted_lines(f"{source}pass")  # or it would drop blank lines at the end
        body = render(
            "crash",
            headline=self._headline(),
            faults=self.faults,
            lines=zip(lines, code, strict=True),
            tried=bool(self.tried),
            failures=self.failures,
            undisturbed=self.undisturbed,
            scope=list(self._scope()),
        )
        return Figure(body, repr(self), ("timeline", "board", "crash"))

    def save(self, path: str | PathLike[str]) -> None:
        self.figure().save(path, self._headline())

    def _repr_html_(self) -> str:
        return self.figure()._repr_html_()
