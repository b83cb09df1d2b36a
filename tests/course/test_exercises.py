"""Each grader tells right from wrong, on a real worker.

An exercise's repairs are the files in repairs/<lesson>/<exercise>/. See docs/writing-a-lesson.md.
"""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from lessons import ROOT, every, solution_of

from retrylab import course
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result
from retrylab.learner.chapter import EXERCISE
from retrylab.team.cells import magic_body
from retrylab.team.shape import WRONG
from retrylab.team.trials import RIGHT, stated_reason

EXERCISES = every(EXERCISE)
each_exercise = pytest.mark.parametrize("name", EXERCISES)

REPAIRS = ROOT / "tests/course/repairs"
STARTER = "starter.txt"


def files(name, pattern):
    return sorted((REPAIRS / name).glob(pattern))


def each_repair(pattern):
    cases = [
        pytest.param(name, path, id=f"{name}/{path.stem}")
        for name in EXERCISES
        for path in files(name, pattern)
    ]
    return pytest.mark.parametrize(("name", "path"), cases)


@pytest.fixture(autouse=True)
def in_the_lessons_folder(monkeypatch):
    """As in a kernel, so that an exercise can import the files beside its notebook."""
    monkeypatch.chdir(ROOT / "notebooks")
    monkeypatch.syspath_prepend(ROOT / "notebooks")


@functools.cache
def process_for_django():
    """Django is set up for good, and every later `real_worker` in this process would find it."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def reasons(name, code, expected):
    if name.startswith("django/"):
        return process_for_django().submit(grade_here, name, code, expected).result()
    return grade_here(name, code, expected)


def grade_here(name, code, expected):
    verdict = check(course.find(name, Exercise), code)
    found = "\n".join(f"{case.situation}: {case.reason}" for case in verdict.cases if case.reason)
    assert verdict.result is expected, found
    return found


def intended_reason(path):
    text = path.read_text(encoding="utf-8")
    reason = stated_reason(text if path.suffix == ".py" else repr(text))
    assert reason, f'{path.relative_to(ROOT)} must start with "Breaks: " and why it fails.'
    return reason


@each_exercise
def test_it_has_a_right_repair_of_another_shape(name):
    assert files(name, RIGHT), f"Add a {RIGHT} to {(REPAIRS / name).relative_to(ROOT)}/."


def test_no_repair_is_left_untried():
    tried = {
        path
        for name in EXERCISES
        for pattern in (STARTER, RIGHT, WRONG)
        for path in files(name, pattern)
    }
    found = {*REPAIRS.rglob("*.py"), *REPAIRS.rglob("*.txt")}
    strays = sorted(str(path.relative_to(ROOT)) for path in found - tried)
    assert not strays, (
        f"No test reads {', '.join(strays)}: a file must be in the folder of an exercise,"
        f" and be named {STARTER}, {RIGHT} or {WRONG}."
    )


@each_exercise
def test_the_starter_fails_for_the_intended_reason(name):
    path = REPAIRS / name / STARTER
    assert path.exists(), (
        f'Add {path.relative_to(ROOT)}, with "Breaks: " and part of the reason for which the'
        " starter fails."
    )
    notebook, index = EXERCISES[name]
    assert intended_reason(path) in reasons(name, magic_body(notebook.cells[index]), Result.FAILED)


@each_exercise
def test_the_shown_solution_passes(name):
    assert not reasons(name, solution_of(name), Result.PASSED)


@each_repair(RIGHT)
def test_a_solution_of_another_shape_passes(name, path):
    assert not reasons(name, path.read_text(encoding="utf-8"), Result.PASSED)


@each_repair(WRONG)
def test_a_tempting_wrong_repair_fails(name, path):
    assert intended_reason(path) in reasons(name, path.read_text(encoding="utf-8"), Result.FAILED)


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
