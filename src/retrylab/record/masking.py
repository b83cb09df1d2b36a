"""Replace secret values in text with asterisks, however they were escaped or truncated."""

import re
from collections import defaultdict
from collections.abc import Iterable
from json import dumps
from urllib.parse import quote, quote_plus

MASK = "********"
SHORTEST = 3  # characters. Masking anything shorter would leave little text readable
_SHORTEST_INSIDE_A_WORD = 6
_SHORTEST_TRUNCATED = 8
_ELLIPSIS = "..."  # where Celery and pytest truncate a value

_WORD_START = re.compile(r"(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NEEDS_NO_ESCAPE = re.compile(r"[\w.-]*", re.ASCII)


class Masker:
    """A growing set of secret values. Masking takes about as long for 10,000 as for one."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._spellings: set[str] = set()
        # Both are keyed by a spelling's first characters.
        self._lengths: dict[str, set[int]] = defaultdict(set)
        self._long: dict[str, list[str]] = defaultdict(list)
        self.add(values)

    def __contains__(self, value: str) -> bool:
        return value in self._spellings

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def add(self, values: Iterable[str]) -> None:
        for spelling in (each for value in values for each in _spellings(value)):
            if len(spelling) >= SHORTEST and spelling not in self._spellings:
                self._lengths[spelling[:SHORTEST]].add(len(spelling))
                if len(spelling) > _SHORTEST_TRUNCATED:
                    self._long[spelling[:_SHORTEST_TRUNCATED]].append(spelling)
                self._spellings.add(spelling)

    def mask(self, text: str, limit: int | None = None) -> str:
        """Return `text` with each value masked. With `limit`, only so many characters are safe."""
        if not self:
            return text
        masked, at = "", 0
        while at < len(text) and (limit is None or len(masked) <= limit):
            if end := max(self._end_of_value(text, at), self._end_of_truncated_value(text, at)):
                masked += MASK
            else:  # a task's id stays whole, though a part of it may read as a short value
                end = task_id.end() if (task_id := _UUID.match(text, at)) else at + 1
                masked += text[at:end]
            at = end
        return masked + text[at:]

    def _end_of_value(self, text: str, at: int) -> int:
        """Return where the longest value that starts at `at` ends, or 0 if none does."""
        for length in sorted(self._lengths.get(text[at : at + SHORTEST], ()), reverse=True):
            found = text[at : at + length]
            if found in self._spellings and stands_out(text, at, at + len(found)):
                return at + len(found)
        return 0

    def _end_of_truncated_value(self, text: str, at: int) -> int:
        """Do the same for a value that reads "its start...", or "its start...its end"."""
        candidates = self._long.get(text[at : at + _SHORTEST_TRUNCATED])
        if not candidates or (cut := text.find(_ELLIPSIS, at + _SHORTEST_TRUNCATED)) < 0:
            return 0
        start, rest = text[at:cut], cut + len(_ELLIPSIS)
        for value in candidates:
            if value.startswith(start):
                sizes = range(min(len(value), len(start) + 1), 0, -1)
                return rest + next((n for n in sizes if text.startswith(value[-n:], rest)), 0)
        return 0


def stands_out(text: str, start: int, end: int) -> bool:
    """Whether this part of `text` is a whole word, or too long to be there by chance."""
    is_word = bool(_WORD_START.match(text, start)) and not text[end : end + 1].isalnum()
    return is_word or end - start >= _SHORTEST_INSIDE_A_WORD


def _spellings(value: str) -> set[str]:
    """Return the ways in which `value` can appear: escaped, in a URL, or one line at a time."""
    if _NEEDS_NO_ESCAPE.fullmatch(value):
        return {value}
    # Twice, for the repr of an exception whose message holds a repr.
    escaped = {twice for once in _escapes(value) for twice in _escapes(once)}
    raw = value.encode(errors="replace")
    lines = (line.strip() for line in value.splitlines())
    return {*escaped, *lines, quote(raw), quote(raw, safe=""), quote_plus(raw)}


def _escapes(value: str) -> set[str]:
    return {
        value,
        value.replace("'", "\\'"),  # as Celery's `saferepr` writes it
        repr(value)[1:-1],
        repr(f'{value}"')[1:-2],  # as part of a string that has both kinds of quote
        repr(value.encode(errors="replace"))[2:-1],
        dumps(value)[1:-1],
        dumps(value, ensure_ascii=False)[1:-1],
    }
