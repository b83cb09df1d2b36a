"""Keep users' text as text, wherever it is printed."""

import re

# Terminal controls, halves of surrogate pairs, and marks that reverse the direction of a line.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Write as an escape each character that a terminal would obey, or could not encode."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
