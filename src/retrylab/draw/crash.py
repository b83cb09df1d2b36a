"""A crash test's report: its findings, and the task's source with a mark at each step."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import NamedTuple

from retrylab.draw.markup import Figure, highlighted_lines, render
from retrylab.draw.names import counted
from retrylab.draw.timeline import Timeline
from retrylab.trace.crash import FAULTS, Step, span

Run = tuple[Step, str]  # with its fault
HELD, FAILED, UNTRIED = ".", "X", "?"
_CONTEXT_LINES = 8  # of source, on each side of a step


@dataclass(frozen=True, eq=False, repr=False)
class Failure:
    """A run in which the check failed. With no `fault`, nothing had disturbed it."""

    fault: str | None
    step: Step | None
    finding: str
    timeline: Timeline
    outcome: str = ""  # how the check failed
    cause: str = ""  # the same for runs that failed in the same way

    @property
    def file(self) -> str | None:
        return self.step.place.file if self.step else None

    @property
    def line(self) -> int | None:
        """The line before or within which the fault came, or the last line if it came after."""
        return self.step.place.line if self.step else None

    def __repr__(self) -> str:
        return self.finding


@dataclass(eq=False, repr=False)
class Finding:
    """The failures that have one cause: one fault, one outcome, and neighbouring steps."""

    what: str  # the fault, and its range of lines
    failures: list[Failure]

    def __repr__(self) -> str:
        first, *others = self.failures
        if not others:
            return first.finding
        # An outcome that begins with its cause has only the check's own words after that.
        outcomes = (each.outcome for each in others if not each.outcome.startswith(each.cause))
        also = next((f"; in another, {each}" for each in outcomes if each != first.outcome), "")
        return f"{self.what}, and {first.outcome} ({len(self.failures)} runs{also})"


class _Line(NamedTuple):
    file: str
    number: int | None
    text: str
    marks: list[str]  # for each fault
    findings: list[int]  # the indexes of those that have a step here
    runs: list[list[Run]]  # for each fault, with the one that gives its mark first


class _Panel(NamedTuple):
    tone: str
    sentence: str
    timeline: Timeline | None


@dataclass(repr=False)
class CrashReport:
    name: str
    faults: Sequence[str]
    sources: dict[str, dict[int, str]] = field(default_factory=dict)  # by file and line
    planned: list[Run] = field(default_factory=list)  # in the order of the task
    tried: dict[Run, Failure | None] = field(default_factory=dict)
    untried: dict[Run, str] = field(default_factory=dict)  # with the reason
    undisturbed: Failure | None = None
    held: dict[Run, Timeline] = field(default_factory=dict)  # for each step's first visit

    @property
    def steps(self) -> int:
        return len({step for step, _ in self.planned})

    @property
    def left(self) -> list[Run]:
        """The runs that have no outcome yet."""
        return [run for run in self.planned if run not in self.tried and run not in self.untried]

    @property
    def failures(self) -> list[Failure]:
        return list(filter(None, [*map(self.tried.get, self.planned), self.undisturbed]))

    @property
    def findings(self) -> list[Finding]:
        """The failures, grouped by their cause."""
        found = [finding for fault in self.faults for finding in self._findings_of(fault)]
        return found + ([Finding("", [self.undisturbed])] if self.undisturbed else [])

    def _findings_of(self, fault: str) -> list[Finding]:
        found: list[Finding] = []
        by_call: dict[tuple[str, str], Finding] = {}  # a loop comes to the same cause again
        runs = [
            (s, self.tried[s, f]) for s, f in self.planned if f == fault and (s, f) in self.tried
        ]
        for cause, group in itertools.groupby(runs, lambda run: run[1] and run[1].cause):
            if cause is None:
                continue
            steps, failures = zip(*group, strict=True)
            keys = [(step.call, cause) for step in steps]
            if not (finding := next(filter(None, map(by_call.get, keys)), None)):
                found.append(finding := Finding(f"{FAULTS[fault]} {span(steps[0], steps[-1])}", []))
            finding.failures += failures
            by_call |= dict.fromkeys(keys, finding)
        return found

    @property
    def not_tried(self) -> int:
        """The number of runs that were left out, or that did not count."""
        return len(self.planned) - len(self.tried)

    def __bool__(self) -> bool:
        return bool(self.tried) and not (self.failures or self.not_tried)

    def _headline(self) -> str:
        if self.undisturbed and not self.tried:
            return f"{self.name} fails with no fault, so none was tried."
        runs = counted(len(self.tried), "run")
        if failed := sum(map(bool, self.tried.values())):
            return f"{self.name} failed in {failed} of {runs}."
        if self.undisturbed:
            return f"{self.name} failed with no fault, after {runs}."
        if self.not_tried:
            return (
                f"{self.name} is not cleared: {self.not_tried} of"
                f" {counted(len(self.planned), 'run')} could not be tried."
            )
        return f"{self.name} held in {runs}."

    def gaps(self) -> list[str]:
        """Return a sentence for each reason why runs were not tried."""
        by_reason = defaultdict(list)
        for (step, fault), reason in self.untried.items():
            by_reason[reason].append(f"{fault} {step}")
        return [
            f"Not tried: {counted(len(runs), 'run')} ({runs[0]}{', and more' * bool(runs[1:])}),"
            f" because {reason}."
            for reason, runs in by_reason.items()
        ]

    def _scope(self) -> str:
        steps = counted(len({step for step, _ in self.tried}), "step")
        faults = [each for each in self.faults if any(each == fault for _, fault in self.tried)]
        listed = " and ".join(filter(None, [", ".join(faults[:-1]), *faults[-1:]]))
        return (
            f"Tried: {listed or 'nothing'}, at {steps}, with one fault in each run."
            " On a line with no mark, a fault does the same as at the next mark."
        )

    def _lines(self) -> Iterator[_Line]:
        """Yield the source around the steps. A line has one mark for each fault: its worst."""
        finding_of = {f: n for n, finding in enumerate(self.findings) for f in finding.failures}
        runs_at = defaultdict(list)
        for step, fault in self.planned:
            file, line, _ = step.place
            while step.is_last and line + 1 in self.sources.get(file, ()):  # below the function
                line += 1
            runs_at[file, line, step.is_last].append((step, fault))

        def line_for(file: str, number: int | None, text: str, runs: list[Run]) -> _Line:
            worst_first = sorted(
                runs, key=lambda run: (FAILED, UNTRIED, HELD).index(self._mark(run))
            )
            by_fault = [[run for run in worst_first if run[1] == fault] for fault in self.faults]
            marks = [self._mark(each[0]) if each else "" for each in by_fault]
            findings = sorted({finding_of[f] for f in filter(None, map(self.tried.get, runs))})
            return _Line(file, number, text, marks, findings, by_fault)

        for file, lines in self.sources.items():
            marked = {line for each, line, _ in runs_at if each == file}
            shown = {n + by for n in marked for by in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
            for number, text in sorted(lines.items()):
                if number in shown:
                    yield line_for(file, number, text, runs_at.get((file, number, False), []))
                elif number - 1 in shown and number - 1 in lines:
                    yield line_for(file, None, "...", [])
                if after := runs_at.get((file, number, True)):
                    yield line_for(file, None, "# after its last step", after)

    def _mark(self, run: Run) -> str:
        return UNTRIED if run not in self.tried else FAILED if self.tried[run] else HELD

    def _panel(self, run: Run) -> _Panel:
        step, fault = run
        if failure := self.tried.get(run):
            return _Panel("bad", failure.finding, failure.timeline)
        if run in self.tried:
            return _Panel("good", f"{FAULTS[fault]} {step}, and the check held", self.held.get(run))
        return _Panel("open", f"not tried: {fault} {step}", None)

    def __repr__(self) -> str:
        text = [self._headline(), *(f"- {each}" for each in (*self.findings, *self.gaps()))]
        if self.planned:
            columns = [len(fault) + 1 for fault in self.faults]
            text += ["", " ".join(self.faults)]
            last_file = ""
            for file, number, source, marks, *_ in self._lines():
                if file != last_file:
                    text.append(f"{'':<{sum(columns)}}{(last_file := file)}")
                row = "".join(map(str.ljust, marks, columns))
                text.append(f"{row}{number or '':>3}  {source}".rstrip())
            text += ["", self._scope()]
        return "\n".join(text)

    def figure(self, hide_marks: bool = False) -> Figure:
        """Draw the report. With `hide_marks`, the reader uncovers it one mark at a time."""
        lines, findings = list(self._lines()), self.findings
        panels = {runs[0]: self._panel(runs[0]) for line in lines for runs in line.runs if runs}
        firsts = [finding.failures[0] for finding in findings]
        # A finding and a mark share the panel of a run that they both show.
        by_finding = [_Panel("bad", each.finding, each.timeline) for each in firsts]
        source = "".join(f"{line.text}\n" for line in lines)
        *code, _ = highlighted_lines(f"{source}pass")  # or it would drop blank lines at the end
        body = render(
            "crash",
            name=self.name,
            hidden=hide_marks and not self.undisturbed,  # a check that fails anyway is no puzzle
            headline=self._headline(),
            panels=list(dict.fromkeys([*by_finding, *panels.values()])),
            panel_of=panels,
            faults=self.faults,
            lines=list(zip(lines, code, strict=True)),
            findings=findings,
            gaps=self.gaps(),
            scope=self._scope(),
        )
        return Figure(body, repr(self), ("timeline", "board", "crash"))

    def save(self, path: str | PathLike[str]) -> None:
        self.figure().save(path, self._headline())

    def _repr_html_(self) -> str:
        return self.figure()._repr_html_()
