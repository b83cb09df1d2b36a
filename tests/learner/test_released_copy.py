"""A copy that a learner made with 0.1.0, progress included, works as it is."""

import contextlib
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from kernels import Kernel
from lessons import COURSE, Notebook, every

from retrylab import course
from retrylab.course.model import Question
from retrylab.learner.chapter import EXERCISE, EXPLORER, QUESTION
from retrylab.learner.contents import course_contents
from retrylab.learner.progress import read_solved
from retrylab.learner.working_copy import fingerprints, update_copy
from retrylab.team.cells import answer_to, output_text, shown_solution

ARCHIVE = Path(__file__).with_name("copy-0.1.0.tar.gz")
with tarfile.open(ARCHIVE) as listing:
    LESSONS = sorted(Path(name).name for name in listing.getnames() if name.endswith(".ipynb"))
IN_USE = every(EXPLORER)


@pytest.fixture
def copy(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_its_progress_is_read_after_an_update(copy):
    assert len(LESSONS) == 17
    assert update_copy(copy, COURSE).updated
    assert read_solved(copy) == {"first-result/bring-it-back", "swallowed-retry/let-it-through"}


def test_none_of_its_files_is_left_at_the_old_edition(copy):
    update_copy(copy, COURSE)
    files = [path for path in copy.rglob("*") if path.is_file() and path.parent.name != ".retrylab"]
    held = {path.relative_to(copy).as_posix(): path.read_bytes() for path in files}
    assert fingerprints(held) == fingerprints(course_contents(COURSE))


def test_a_solved_outside_any_copy_says_that_it_was_not_saved(copy):
    shutil.rmtree(copy / ".retrylab")
    lesson = Notebook(copy / LESSONS[0])
    [(exercise, index)] = lesson.uses(EXERCISE).items()
    messages = []
    with contextlib.closing(Kernel(copy)) as kernel:
        kernel.run("%load_ext retrylab\nimport os\ndel os.environ['PYTEST_CURRENT_TEST']")
        solved = f"%%exercise {exercise}\n{shown_solution(lesson.cells, index)}"
        kernel.client.execute_interactive(solved, output_hook=messages.append, timeout=120)
    shown = str([message["content"].get("data") for message in messages])
    assert "Solved" in shown
    assert "Your progress was not saved.</b> This notebook runs in" in shown


@pytest.mark.parametrize("name", LESSONS)
def test_every_cell_runs_its_questions_hold_and_its_shown_solution_is_accepted(copy, name):
    lesson = Notebook(copy / name)
    exercises = {index: exercise for exercise, index in lesson.uses(EXERCISE).items()}
    with contextlib.closing(Kernel(copy)) as kernel:
        for index, cell in enumerate(lesson.cells):
            if index in exercises:
                cell.source = (
                    f"%%exercise {exercises[index]}\n{shown_solution(lesson.cells, index)}"
                )
            if (explored := re.fullmatch(EXPLORER, cell.source)) and explored[1] in IN_USE:
                continue  # it takes nothing from its notebook, and nbval runs it in today's
            if cell.cell_type == "code":
                cell.outputs = kernel.outputs(cell.source)
                raised = any(output.output_type == "error" for output in cell.outputs)
                expected = "raises-exception" in cell.metadata.get("tags", ())
                assert raised == expected, output_text(cell.outputs)

    for pattern in (QUESTION, EXPLORER, EXERCISE):
        for called, index in lesson.uses(pattern).items():
            shown = output_text(lesson.cells[index].outputs).strip()
            if course.was_dropped(called):
                assert f"run `retrylab fresh {lesson.slug}`" in shown
            elif pattern == EXERCISE:
                assert shown.startswith("Solved")
            elif pattern == QUESTION:
                choices = course.find(called, Question).choices
                borne_out = [
                    c for c in choices if re.search(c.shows, answer_to(lesson.cells, index))
                ]
                assert borne_out == [choice for choice in choices if choice.right], called
