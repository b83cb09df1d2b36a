"""What an audit returns: plain data."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Related:
    """Another place that a finding involves, such as a call between handler and retry."""

    path: str
    line: int
    message: str


@dataclass(frozen=True, order=True)
class Finding:
    path: str
    line: int
    rule: str
    message: str
    related: tuple[Related, ...]
    repair: str
    lesson: str  # empty for a finding about a comment


@dataclass(frozen=True, order=True)
class Problem:
    """Something that could not be audited."""

    path: str
    reason: str


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    problems: list[Problem]
    file_count: int
    task_count: int

    @property
    def exit_status(self) -> int:
        return 2 if self.problems else 1 if self.findings else 0
