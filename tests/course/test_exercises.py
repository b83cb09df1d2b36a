"""Each grader tells right from wrong, on a real worker."""

import pytest
from lessons import EXERCISE, ROOT, every, magic_body, shown_solution

from retrylab import course
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result

EXERCISES = every(EXERCISE)
each_exercise = pytest.mark.parametrize("name", EXERCISES)


@pytest.fixture(autouse=True)
def in_the_lessons_folder(monkeypatch):
    """As in a kernel, so that an exercise can import the files beside its notebook."""
    monkeypatch.chdir(ROOT / "notebooks")
    monkeypatch.syspath_prepend(ROOT / "notebooks")


def reasons(name, code, expected):
    verdict = check(course.find(name, Exercise), code)
    found = "\n".join(f"{case.situation}: {case.reason}" for case in verdict.cases if case.reason)
    assert verdict.result is expected, found
    return found


@each_exercise
def test_the_starter_fails_for_the_intended_reason(name):
    notebook, index = EXERCISES[name]
    found = reasons(name, magic_body(notebook.cells[index]), Result.FAILED)
    assert course.find(name, Exercise).starter_breaks in found


@each_exercise
def test_the_shown_solution_passes(name):
    assert not reasons(name, shown_solution(*EXERCISES[name]), Result.PASSED)


@each_exercise
def test_a_solution_of_another_shape_passes(name):
    assert not reasons(name, course.find(name, Exercise).other_solution, Result.PASSED)


@each_exercise
def test_tempting_wrong_repairs_fail(name):
    wrong_repairs = course.find(name, Exercise).wrong_repairs
    assert len(wrong_repairs) >= 3
    for title, repair in wrong_repairs.items():
        print("trying:", title)
        assert repair.breaks in reasons(name, repair.code, Result.FAILED)


@each_exercise
def test_two_hints_and_the_solution_follow_folded(name):
    notebook, index = EXERCISES[name]
    for summary in ("Hint 1", "Hint 2", "Solution"):
        assert f"<details><summary>{summary}</summary>" in notebook.cells[index + 1].source
