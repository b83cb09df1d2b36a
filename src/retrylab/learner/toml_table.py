"""Read a TOML file so that each mistake is reported with its key, and what was expected."""

import difflib
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from retrylab.errors import LabError
from retrylab.grading.fields import is_count
from retrylab.learner.files import read_file


@dataclass(frozen=True)
class Value:
    file: Path
    key: str  # such as parts[2].title, counted from 1
    content: Any  # None if the file does not have it

    def fail_expecting(self, expected: str) -> NoReturn:
        kinds: dict[type, str] = {dict: "a table", list: "a list" if self.content else "empty"}
        found = "missing" if self.content is None else kinds.get(type(self.content))
        self.fail(f"is {found or repr(self.content)}; expected {expected}")

    def fail(self, fault: str) -> NoReturn:
        raise LabError(f"{self.file}: `{self.key}` {fault}.")

    def table(self, *keys: str) -> list["Value"]:
        """Return the values of these keys, and refuse any other key."""
        if not isinstance(self.content, dict):
            self.fail_expecting(f"a table with {', '.join(keys)}")
        for key in self.content:
            if key not in keys:
                advice = ". A key of the whole file goes above its first table" * bool(self.key)
                self._within(key).fail(f"is not a key here; expected {one_of(key, keys)}{advice}")
        return [self._within(key) for key in keys]

    def _within(self, key: str) -> "Value":
        return Value(self.file, f"{self.key}.{key}".lstrip("."), self.content.get(key))

    def items(self, expected: str) -> Iterator["Value"]:
        if not (isinstance(self.content, list) and self.content):
            self.fail_expecting(expected)
        for number, item in enumerate(self.content, 1):
            yield Value(self.file, f"{self.key}[{number}]", item)

    def text(self, optional: bool = False) -> str:
        """Return it as one line of text."""
        if optional and self.content in (None, ""):
            return ""
        if not (isinstance(self.content, str) and self.content.strip()):
            self.fail_expecting("some text, in quotes")
        return " ".join(self.content.split())

    def minutes(self) -> int:
        if not is_count(self.content):
            self.fail_expecting("a whole number of minutes, such as 15, with no quotes")
        return self.content


def read_toml(file: Path) -> Value:
    try:
        return Value(file, "", tomllib.loads(read_file(file).decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise LabError(f"{file} is not in UTF-8; save it in that encoding.") from error
    except tomllib.TOMLDecodeError as error:
        raise LabError(f"{file} is not valid TOML: {error}.") from error


def one_of(given: str, known: Collection[str]) -> str:
    spellings = {each.lower(): each for each in known}
    close = difflib.get_close_matches(given.lower(), spellings, n=1)
    return f"one of {', '.join(known)}" + (f" (perhaps {spellings[close[0]]})" if close else "")
