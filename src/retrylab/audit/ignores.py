"""Comments that silence a finding, and the findings about those that silence none."""

import io
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from .report import Finding
from .rules import RULE_NAMES, UNUSED_IGNORE

_IGNORE = re.compile(r"#\s*retrylab:\s*ignore\[([^\]]*)\]")
_ATTEMPT = re.compile(r"#\s*retry.?lab\b\W*(ignore|noqa|disable|\w*\s*\[)", re.IGNORECASE)


@dataclass(frozen=True)
class Ignore:
    """One rule that an ignore comment names, and the lines that it covers."""

    path: str
    lines: range  # from the start of its statement, since a formatter moves comments to the end
    rule: str  # empty if the comment cannot be read

    def silences(self, finding: Finding) -> bool:
        return (finding.path, finding.rule) == (self.path, self.rule) and finding.line in self.lines

    def as_finding(self) -> Finding:
        """Return the finding which says that this comment silences nothing."""
        if self.rule in RULE_NAMES:
            message = f"`{self.rule}` finds nothing here, so this comment silences nothing."
            repair = f"Remove `{self.rule}`, or move the comment to the line that a finding names."
        elif self.rule:
            message = f"`{self.rule}` is not a rule, so this comment silences nothing."
            close = get_close_matches(self.rule, RULE_NAMES, n=1) or RULE_NAMES
            repair = f"Write {' or '.join(f'`{name}`' for name in close)}."
        else:
            message = "This comment cannot be read, so it silences nothing."
            repair = "Write `# retrylab: ignore[RULE]`, with commas between several rules."
        return Finding(self.path, self.lines[-1], UNUSED_IGNORE, message, (), repair, "")


def ignores_in(path: str, text: str) -> Iterator[Ignore]:
    if not _ATTEMPT.search(text):
        return
    start = None
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        line = token.start[0]
        if token.type == tokenize.COMMENT and _ATTEMPT.search(token.string):
            named = ",".join(_IGNORE.findall(token.string)).split(",")
            for rule in list(filter(None, map(str.strip, named))) or [""]:
                yield Ignore(path, range(start or line, line + 1), rule)
        elif token.type == tokenize.NEWLINE:
            start = None
        elif token.type != tokenize.COMMENT and token.string.strip():
            start = start or line
