"""What an earlier release made for a learner or a team works as it is."""

import contextlib
import re
import shutil

import nbformat
import pytest
from kernels import Kernel
from lessons import COURSE, NOTEBOOKS, Notebook, every
from releases import VERSIONS, files_of, unpack

from retrylab import course
from retrylab.cli import main
from retrylab.course.model import Question
from retrylab.hub.report import gather_report
from retrylab.hub.room import ReceivedReport, summarise_room
from retrylab.learner.chapter import EXERCISE, EXPLORER, QUESTION, uses
from retrylab.learner.contents import course_contents
from retrylab.learner.fingerprint import fingerprints
from retrylab.learner.progress import read_solved
from retrylab.learner.syllabus import read_syllabus
from retrylab.learner.working_copy import update_copy
from retrylab.team.cells import answer_to, output_text, shown_solution
from retrylab.team.digest import is_checked

IN_USE = every(EXPLORER)


def code_of(content):
    """All that the last test below runs of a notebook."""
    cells = nbformat.reads(content.decode(), as_version=4).cells
    solutions = [shown_solution(cells, index) for index in uses(cells, EXERCISE).values()]
    return (*(cell.source for cell in cells if cell.cell_type == "code"), *solutions)


def outdated_notebooks():
    """Each released notebook whose code no later one has. nbval and the graders run today's."""
    covered = {code_of(notebook.path.read_bytes()) for notebook in NOTEBOOKS}
    for version in reversed(VERSIONS):
        for name, content in sorted(files_of(version).items()):
            if name.endswith(".ipynb") and (code := code_of(content)) not in covered:
                covered.add(code)
                yield version, name


# The released solutions that the lessons now call wrong, and part of each one's verdict.
GAVE_UP = "but the backend says SUCCESS 'gave up'"
NOW_WRONG = {
    "swallowed-retry/let-it-through": GAVE_UP,
    "dedupe-mark/fetch-once": "should be fetched once, but it was fetched twice",
    "autoretry/let-it-out": GAVE_UP,
    "time-limits/on-both-pools": GAVE_UP,
    "review-your-code/act-on-the-findings": "but the backend says SUCCESS []",
    "capstone/the-incident": "example.com/ should be fetched once, but",
    "retry-budget/spend-it-well": GAVE_UP,
    "at-least-once/safe-to-repeat": GAVE_UP,
}
WRONG_IN = {
    "0.1.0": NOW_WRONG,
    "0.2.0": {"retries-run-out/alert-and-replay": "whose second delivery succeeded"},
}


@pytest.fixture(params=VERSIONS)
def copy(request, tmp_path):
    return unpack(f"copy-{request.param}", tmp_path)


def test_each_archive_has_all_its_lessons():
    lessons = {version: sum(".ipynb" in name for name in files_of(version)) for version in VERSIONS}
    assert lessons.items() >= {"0.1.0": 17, "0.2.0": 22}.items()


@pytest.mark.parametrize("copy", ["0.1.0", "0.2.0"], indirect=True)
def test_its_progress_is_read_after_an_update(copy):
    update_copy(copy, COURSE)
    assert read_solved(copy) == {"first-result/bring-it-back", "swallowed-retry/let-it-through"}


def test_its_activity_reaches_the_facilitators_page_after_an_update(tmp_path):
    update_copy(unpack("copy-0.2.0", tmp_path), COURSE)
    asked = "swallowed-retry/what-get-returns"
    questions, reports = (
        {asked: COURSE.find(asked, Question)},
        {"a": ReceivedReport(gather_report(tmp_path), 0)},
    )
    room = summarise_room(COURSE.lessons, questions, reports, now=0)
    [attendee], [[poll]] = room.attendees, room.polls.values()
    assert (attendee.chapter.slug, attendee.failed, attendee.damaged) == (
        "handler-placement",
        2,
        False,
    )
    assert (poll.votes[0], sum(poll.votes)) == (1, 1)


def test_a_teams_edition_is_still_checked_and_passes_again(tmp_path, capsys):
    edition = read_syllabus(unpack("team-0.2.0", tmp_path) / "edition")
    assert [is_checked(lesson) for lesson in edition.own_lessons] == [True]
    assert main(["check", str(edition.folder)]) == 0
    [advice] = (line for line in capsys.readouterr().out.splitlines() if "advice" in line)
    assert "has 5 of its 90 minutes to spare" in advice  # since our lessons' minutes have grown


@pytest.mark.parametrize("is_edited", [True, False])
def test_a_copy_of_a_teams_edition_takes_the_teams_corrections(tmp_path, is_edited):
    unpack("team-0.2.0", tmp_path)
    original, mine = (
        tmp_path / each / "welcome-mail.ipynb" for each in ("edition/notebooks", "copy")
    )
    original.write_text(original.read_text().replace("Support reports", "Support says"))
    if is_edited:
        mine.write_text(mine.read_text().replace("Take away", "My notes"))
    changes = update_copy(mine.parent, read_syllabus(tmp_path / "edition"))
    assert (changes.outdated, changes.notes) == ([mine.name] * is_edited, [])
    assert ("My notes" if is_edited else "Support says") in mine.read_text()


def test_none_of_its_files_is_left_at_the_old_release(copy):
    update_copy(copy, COURSE)
    files = [path for path in copy.rglob("*") if path.is_file() and path.parent.name != ".retrylab"]
    held = {path.relative_to(copy).as_posix(): path.read_bytes() for path in files}
    assert fingerprints(held) == fingerprints(course_contents(COURSE, copy))


def test_a_solved_outside_any_copy_says_that_it_was_not_saved(tmp_path):
    copy = unpack("copy-0.1.0", tmp_path)
    shutil.rmtree(copy / ".retrylab")
    lesson = Notebook(copy / "01-first-result.ipynb")
    [(exercise, index)] = lesson.uses(EXERCISE).items()
    messages = []
    with contextlib.closing(Kernel(copy)) as kernel:
        kernel.run("%load_ext retrylab\nimport os\ndel os.environ['PYTEST_CURRENT_TEST']")
        solved = f"%%exercise {exercise}\n{shown_solution(lesson.cells, index)}"
        kernel.client.execute_interactive(solved, output_hook=messages.append, timeout=120)
    shown = str([message["content"].get("data") for message in messages])
    assert "Solved" in shown
    assert "Your progress was not saved.</b> This notebook runs in" in shown


@pytest.mark.parametrize(("version", "name"), list(outdated_notebooks()))
def test_every_cell_runs_its_questions_hold_and_its_shown_solution_gets_its_verdict(
    tmp_path, version, name
):
    copy = unpack(f"copy-{version}", tmp_path)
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
            elif pattern == EXERCISE and called in WRONG_IN.get(version, ()):
                assert shown.startswith("Not yet")
                assert WRONG_IN[version][called] in shown
            elif pattern == EXERCISE:
                assert shown.startswith("Solved")
            elif pattern == QUESTION:
                choices = course.find(called, Question).choices
                borne_out = [
                    c for c in choices if re.search(c.shows, answer_to(lesson.cells, index))
                ]
                assert borne_out == [choice for choice in choices if choice.right], called
