"""Each lesson of the book, with what its module says about it."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from retrylab import course
from retrylab.course.model import Lesson
from retrylab.learner.shipped import read_lessons


@dataclass(frozen=True)
class Chapter:
    path: Path
    title: str

    @property
    def slug(self) -> str:
        return self.path.stem.partition("-")[2]

    @property
    def number(self) -> int:
        return int(self.path.stem.partition("-")[0])

    @property
    def lesson(self) -> Lesson:
        return course.find(f"{self.slug}/lesson", Lesson)

    @property
    def link(self) -> str:
        """In Markdown, from a page in book/."""
        return f"[{self.title}](../notebooks/{self.path.name})"


def error_texts(symptom: str) -> list[str]:
    """What a symptom quotes from a log: an exception's name or a message, but not a setting."""
    quoted = re.findall("`(.+?)`", symptom)
    return [text for text in quoted if re.search(r" |[a-z][A-Z]", text) and "except " not in text]


@functools.cache
def read_chapters(root: Path) -> dict[str, Chapter]:
    """By slug, in the order of the course."""
    chapters = [Chapter(found.path, found.title) for found in read_lessons(root / "notebooks")]
    return {chapter.slug: chapter for chapter in chapters}
