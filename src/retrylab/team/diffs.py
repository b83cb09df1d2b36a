"""Attempts at an exercise as diffs against its starter."""

import ast
import io
import itertools
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from markupsafe import Markup

from retrylab.draw.markup import highlighted_lines

CONTEXT = 2  # lines in view on each side of a change
SHORTEST_FOLD = 3
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(unsafe_hash=True)
class Line:
    sign: str  # "+", "-" or " "
    text: str
    number: int = field(compare=False)
    html: Markup = field(compare=False)
    is_after_a_blank: bool = field(compare=False)
    differs: bool = field(default=False, compare=False)  # some other attempt's diff lacks it


def without_comments(code: str) -> str:
    """Remove the comments and docstrings. Code that does not parse is returned as it is."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return code
    lines = dict(enumerate(code.split("\n"), 1))
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type == tokenize.COMMENT:
            number, column = token.start
            lines[number] = lines[number][:column].rstrip()
            if not lines[number]:
                del lines[number]
    for node in ast.walk(tree):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node) and node.body[1:]:
            docstring, statement, *_ = node.body
            for number in range(docstring.lineno, (docstring.end_lineno or 0) + 1):
                if number < statement.lineno:
                    lines.pop(number, None)
    return "\n".join(lines.values()).strip("\n")


def diffs(starter: str, attempts: list[str]) -> list[list[Line]]:
    """Return each attempt's whole diff, with the lines marked that not all of the diffs have."""
    found = [list(_diff(starter, attempt)) for attempt in attempts]
    for one, other in itertools.permutations(found, 2):
        for kind, start, end, *_ in SequenceMatcher(None, one, other, False).get_opcodes():
            for line in one[start:end]:
                line.differs |= kind != "equal"
    return found


def hunks(diff: list[Line]) -> Iterator[tuple[bool, list[Line]]]:
    """Split a diff into runs of lines, each with whether it is folded."""
    near = {at for at, line in enumerate(diff) if line.sign != " "}
    for at, line in enumerate(diff):
        # A line that this attempt leaves alone matters too, if another changes it.
        if (line.sign != " " or line.differs) and not line.text.startswith(("import ", "from ")):
            near.update(range(at - CONTEXT, at + CONTEXT + 1))
    for is_near, run in itertools.groupby(range(len(diff)), near.__contains__):
        lines = [diff[at] for at in run]
        yield not is_near and len(lines) >= SHORTEST_FOLD, lines


def _diff(starter: str, attempt: str) -> Iterator[Line]:
    old, new = _lines(starter), _lines(attempt)
    for kind, *ends in SequenceMatcher(None, old, new, False).get_opcodes():
        removed, added = old[ends[0] : ends[1]], new[ends[2] : ends[3]]
        for sign, lines in [(" ", added)] if kind == "equal" else [("-", removed), ("+", added)]:
            for line in lines:
                line.sign = sign
                yield line


def _lines(code: str) -> list[Line]:
    """List the lines that are not blank, since formatters disagree about those that are."""
    texts = code.split("\n")
    rows = enumerate(zip(texts, highlighted_lines(code), ["first", *texts], strict=False), 1)
    return [Line(" ", text, n, html, not above) for n, (text, html, above) in rows if text.strip()]
