"""The placement quiz: those of its questions whose lessons this course has."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from sphinx.application import Sphinx
from sphinx.config import Config

from retrybook import predictions
from retrybook.blocks import block
from retrybook.predictions import Prediction
from retrybook.syllabus import course_of
from retrylab.learner.chapter import Chapter
from retrylab.learner.syllabus import Syllabus

PAGE = "book/quiz"
WORDS_A_MINUTE = 200
LINES_A_MINUTE = 30
MINUTES_TO_DECIDE = 1 / 6


@dataclass(frozen=True)
class Quiz:
    questions: list[Prediction]
    syllabus: Syllabus

    def lessons_of(self, *questions: Prediction) -> list[Chapter]:
        """List the lessons that these questions stand for, in the course's order."""
        slugs = {slug for question in questions for slug in question.stands_for}
        own = self.syllabus.own_lessons  # one of which may have taken the name of one of ours
        return [each for each in self.syllabus.lessons if each.slug in slugs and each not in own]

    @property
    def tested(self) -> list[Chapter]:
        return self.lessons_of(*self.questions)

    @property
    def untested(self) -> list[Chapter]:
        tested = self.tested
        return [lesson for lesson in self.syllabus.lessons if lesson not in tested]

    @property
    def minutes(self) -> int:
        """An estimate, from the words and the lines of code to read, and a moment to decide."""
        words = lines = 0
        for each in self.questions:
            texts = [each.given, each.question.text, *(c.text for c in each.question.choices)]
            words += len(" ".join(texts).split())
            lines += sum(map(bool, each.code.splitlines()))
        reading = words / WORDS_A_MINUTE + lines / LINES_A_MINUTE
        return max(1, round(reading + len(self.questions) * MINUTES_TO_DECIDE))


def quiz_of(syllabus: Syllabus) -> Quiz:
    notebooks = {lesson.path for lesson in syllabus.lessons}
    return Quiz([each for each in predictions.quiz() if each.notebook in notebooks], syllabus)


def questions(syllabus: Syllabus) -> str:
    return block("quiz", quiz=quiz_of(syllabus))


def limits(syllabus: Syllabus) -> str:
    return block("quiz_limits", quiz=quiz_of(syllabus))


def leave_out_if_empty(app: Sphinx, config: Config) -> None:
    """Take the page out of the table of contents that `syllabus.configure` has written."""
    if not quiz_of(course_of(app)).questions:
        path = Path(config.external_toc_path)
        contents = yaml.safe_load(path.read_bytes())
        for part in contents["parts"]:
            part["chapters"] = [each for each in part["chapters"] if each["file"] != PAGE]
        path.write_text(yaml.safe_dump(contents), encoding="utf-8")


def add_assets(app: Sphinx, page: str, *_: object) -> None:
    if page == PAGE:
        app.add_css_file("asking.css")
        app.add_js_file("quiz.js", loading_method="defer")
