"""Each grader tells right from wrong, on a real worker. See docs/writing-a-lesson.md.

A failing answer runs only the situation that it names. With EVERY_SITUATION=1 it runs them all,
which also finds a promise that raises on a wrong answer. Otherwise, one that is in a review is left
to nbval, which grades it in the last cell of its notebook.
"""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest
from lessons import COURSE, NOTEBOOKS, ROOT, every

from retrylab.learner.chapter import EXERCISE
from retrylab.team.repairs import answers, unused_files
from retrylab.team.review import reviews

EXERCISES = every(EXERCISE)
ANSWERS = [answer for notebook in NOTEBOOKS for answer in answers(notebook.cells, COURSE.repairs)]
EVERY_SITUATION = os.environ.get("EVERY_SITUATION")
REVIEWED = [each.answer for review in reviews(ANSWERS, COURSE.repairs).values() for each in review]
each_exercise = pytest.mark.parametrize("name", EXERCISES)


@pytest.fixture(autouse=True)
def in_the_lessons_folder(monkeypatch):
    """As in a kernel, so that an exercise can import the files beside its notebook."""
    monkeypatch.chdir(ROOT / "notebooks")
    monkeypatch.syspath_prepend(ROOT / "notebooks")


@functools.cache
def process_for_django():
    """Django is set up for good, and every later `real_worker` in this process would find it."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def each_of(chosen):
    return pytest.mark.parametrize("answer", chosen, ids=lambda a: f"{a.exercise}/{a.name}")


@each_of([answer for answer in ANSWERS if answer.name == "solution"])
def test_the_shown_solution_passes(answer):
    assert_its_verdict(answer)


@each_of([answer for answer in ANSWERS if answer.passes and answer.name != "solution"])
def test_a_right_repair_passes(answer):
    assert_its_verdict(answer)


@each_of(
    [
        answer
        for answer in ANSWERS
        if not answer.passes and (EVERY_SITUATION or answer not in REVIEWED)
    ]
)
def test_it_fails_for_the_intended_reason(answer):
    assert_its_verdict(answer)


def assert_its_verdict(answer):
    if EVERY_SITUATION:
        answer = replace(answer, situation="")
    if answer.exercise.startswith("django/"):
        problem = process_for_django().submit(answer.problem).result()
    else:
        problem = answer.problem()
    assert not problem, problem


def test_no_repair_is_left_untried():
    assert list(unused_files(COURSE.repairs, EXERCISES)) == []


@each_exercise
def test_two_hints_and_the_solution_follow_each_folded_in_a_cell_of_its_own(name):
    notebook, index = EXERCISES[name]
    after = notebook.cells[index + 1 :]
    for summary in ("Hint 1", "Hint 2", "Solution"):
        opening = f"<details><summary>{summary}</summary>"
        [at] = [n for n, cell in enumerate(after) if cell.source.startswith(opening)]
        assert after[at].source.endswith("</details>")
        assert after[at].source.count("</details>") == 1
        assert after[at].metadata.editable is False
    assert after[at + 1].source.startswith(("## ", "<details>")), "move it into the solution's fold"
