"""The predictions that the welcome page, the README and the quiz take out of their lessons."""

import ast
import builtins
import re
import sys

import pytest
from bs4 import BeautifulSoup
from lessons import COURSE, ROOT
from sphinx.errors import ExtensionError

from retrylab.learner.syllabus import read_syllabus
from retrylab.team.cells import output_text

sys.path.append(str(ROOT / "book" / "_ext"))

from retrybook import predictions, quiz, welcome
from retrybook.blocks import duration
from retrybook.inserts import MARKER

EXAMPLE = predictions.example()
README = (ROOT / "README.md").read_text()

each_prediction = pytest.mark.parametrize(
    "asked", [EXAMPLE, *predictions.quiz()], ids=lambda asked: asked.name
)


@each_prediction
def test_each_name_in_its_code_is_defined_there_or_explained(asked):
    nodes = list(ast.walk(ast.parse(asked.code)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    known = {"app", "url", *vars(builtins), *re.findall(r"`(\w+)", asked.given)}
    known |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    known |= {getattr(node, "name", None) or getattr(node, "arg", None) for node in nodes}
    assert {name.id for name in names} - known == set()


@each_prediction
def test_its_code_is_short_and_the_cell_that_answers_it_bears_the_answer_out(asked):
    assert len(asked.code.splitlines()) <= 15
    assert re.search(asked.question.answer.shows, output_text(asked.outputs))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "states/gone"}, "02-states.ipynb does not ask that. It asks states/"),
        ({"name": "gone/a-made-up-id"}, "there is no lesson 'gone'"),
        ({"stands_for": ["states", "gone"]}, "there is no lesson 'gone'"),
        ({"code": ["def gone("]}, r"its code in 02-states.ipynb has no 'def gone\('"),
    ],
)
def test_the_build_says_what_has_gone(change, cause):
    table = {"name": "states/a-made-up-id", "given": "", "code": []} | change
    with pytest.raises(ExtensionError, match=f"book/predictions.toml names '.*', but {cause}"):
        predictions.read_prediction(**table)


def test_the_example_is_in_neither_the_first_route_nor_the_quiz():
    assert EXAMPLE.notebook not in [lesson.path for lesson in COURSE.routes[0].lessons]
    assert EXAMPLE.name not in [asked.name for asked in predictions.quiz()]


def test_the_readme_asks_the_example_and_folds_its_answer():
    question, answer = EXAMPLE.question, EXAMPLE.question.answer
    shown, folded = re.search(r"(?s)\A(.*?)<details>(.*?)</details>", README).groups()
    choices = "\n".join(f"- {choice.text}" for choice in question.choices)
    asking = [f"```python\n{EXAMPLE.code}\n```", EXAMPLE.given, f"**{question.text}**", choices]
    assert "\n\n".join(asking) in shown.replace("\n\n\n", "\n\n")  # ruff adds a blank line
    for part in (f"**{answer.text}** {answer.reply}", EXAMPLE.why, "docs/timeline.png"):
        assert part in folded
        assert README.count(part) == 1


def test_the_lengths_in_the_readme_are_right():
    assert f"takes about {duration(COURSE.routes[-1].minutes)}," in README
    assert quiz.quiz_of(COURSE).minutes == 5, "README.md calls it a five-minute quiz"


@pytest.mark.parametrize(
    ("minutes", "text"),
    [(1, "1 minute"), (89, "89 minutes"), (90, "1.5 hours"), (130, "2 hours"), (500, "8.5 hours")],
)
def test_a_long_time_is_given_in_hours(minutes, text):
    assert duration(minutes) == text


def test_an_insert_replaces_the_text_for_readers_of_the_file_and_no_other():
    page = "<!-- insert: a -->\nkept\n<!-- insert: b -->\nreplaced\n<!-- end of insert -->\nkept"
    assert MARKER.sub(r"[\1]", page) == "[a]\nkept\n[b]\nkept"


# A team's edition


def edition(folder, *lessons, more=""):
    parts = f"[[parts]]\ntitle = 'All'\nlessons = {list(lessons)}\n"
    (folder / "course.toml").write_text(f"title = 'Ours'\n{parts}{more}")
    return read_syllabus(folder)


def drawn(markdown):
    assert markdown.count("```") == 2
    return BeautifulSoup(markdown, "html.parser")


def test_an_edition_gets_the_questions_and_the_advice_for_its_own_lessons(tmp_path):
    syllabus = edition(tmp_path, "deploy", "swallowed-retry", "states")
    page = drawn(quiz.questions(syllabus))
    stand_for = [question["data-lessons"] for question in page.select(".quiz-question")]
    assert stand_for == ["states", "swallowed-retry"]
    assert [lesson["data-lesson"] for lesson in page.select("[data-untested]")] == ["deploy"]
    assert "2 questions, about 1 minute." in page.text


def test_a_teams_lesson_with_the_name_of_one_of_ours_is_not_asked_about(tmp_path):
    (tmp_path / "notebooks").mkdir()
    for name in ("02-states.ipynb", "06-handler-placement.ipynb"):
        (tmp_path / "notebooks" / name).write_text('{"cells": []}')
    found = quiz.quiz_of(edition(tmp_path, "states", "swallowed-retry", "handler-placement"))
    assert [asked.name for asked in found.questions] == ["swallowed-retry/what-get-returns"]
    assert [lesson.slug for lesson in found.untested] == ["states", "handler-placement"]


def test_the_title_of_a_teams_route_stays_text(tmp_path):
    title = "<i>R&D</i>\n```\n# x"
    route = f"[[routes]]\nslug = 'a'\ntitle = '''{title}'''\nlessons = ['states']"
    syllabus = edition(tmp_path, "states", "deploy", more=route)
    for insert in (welcome.way_in, welcome.routes):
        assert "<i>R&D</i>" in drawn(insert(syllabus)).select_one("[data-route=a]").text
