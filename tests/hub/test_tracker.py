"""What a real kernel notes for the facilitator's page."""

import json
from contextlib import closing

import pytest
from kernels import Kernel
from lessons import ROOT, Notebook

from retrylab.course.first_result import after_a_timeout
from retrylab.hub import INBOX, NOTICE
from retrylab.hub.activity import activity_file, choice_id, read_activity
from retrylab.learner.progress import progress_file
from retrylab.team.cells import magic_body, shown_solution

LESSON = Notebook(ROOT / "notebooks" / "01-first-result.ipynb")
EXERCISE, QUESTION = "first-result/bring-it-back", "first-result/after-a-timeout"
[PLACE] = [n for n, cell in enumerate(LESSON.cells) if cell.source.startswith("%%exercise")]
MAGIC = f"%%exercise {EXERCISE}\n"
STARTER = MAGIC + magic_body(LESSON.cells[PLACE])
SOLUTION = MAGIC + shown_solution(LESSON.cells, PLACE).removeprefix(MAGIC)
ON_A_HUB = {INBOX: "a kernel only looks whether this is set"}
LOAD = "import os; os.environ.pop('PYTEST_CURRENT_TEST', None)\n%load_ext retrylab"


def vote(choice):
    return f"from retrylab import predict\npredict({QUESTION!r}).widget.children[1].value={choice}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    (folder / ".retrylab").mkdir()
    return folder


@pytest.fixture(scope="module")
def kernel(folder):
    with closing(Kernel(folder, JPY_SESSION_NAME="scratch.ipynb", **ON_A_HUB)) as kernel:
        kernel.run(LOAD)
        yield kernel


@pytest.fixture
def copy(folder, kernel):
    for path in (activity_file(folder), progress_file(folder)):
        path.unlink(missing_ok=True)
    return folder


def test_only_a_new_try_that_fails_is_counted_until_it_is_solved(kernel, copy):
    def failed_after(cell):
        kernel.outputs(cell)
        return read_activity(copy).failed.get(EXERCISE, 0)

    edited = STARTER + "\nsecret = 1"
    assert failed_after(STARTER + "\n# hmm") == 0
    assert read_activity(copy).lesson == "first-result"
    assert failed_after(edited) == 1
    assert failed_after(edited) == 1
    assert failed_after(MAGIC + "def secret(:") == 2
    assert "secret" not in activity_file(copy).read_text()
    assert failed_after(SOLUTION) == 0
    assert failed_after(edited) == 0, "playing with a solved exercise is not being stuck"
    assert json.loads(progress_file(copy).read_text()) == {"format": 1, "solved": [EXERCISE]}


def test_solving_an_exercise_again_does_not_hide_the_tries_at_another(kernel, copy):
    kernel.run(SOLUTION)
    kernel.error("%%exercise states/outlive-the-result\ndef broken(:")
    kernel.run(SOLUTION)
    assert read_activity(copy).failed == {"states/outlive-the-result": 1}


def test_could_not_check_is_not_a_failed_try(kernel, copy):
    kills_its_worker = (
        "import os, time\n@app.task\ndef page_size(url):\n"
        "    os.kill(os.getppid(), 9); time.sleep(60)"
    )
    assert "Could not check" in kernel.run(MAGIC + kills_its_worker)
    assert read_activity(copy).failed == {}


def test_a_try_that_hangs_until_it_is_interrupted_is_a_failed_try(kernel, copy):
    pid = kernel.run("import os; os.getpid()")
    hangs = (
        "import os, time\nif not os.system('mkdir interrupted'):\n"  # only one worker sends it
        f"    os.kill({pid}, 2)\ntime.sleep(60)"
    )
    assert "KeyboardInterrupt" in kernel.error(MAGIC + hangs)
    assert read_activity(copy).failed == {EXERCISE: 1}


def test_the_first_vote_stays_even_in_a_new_kernel(kernel, copy):
    kernel.run(vote(2))
    kernel.run(vote(0))
    with closing(Kernel(copy, **ON_A_HUB)) as restarted:
        restarted.run(vote(1))
    assert read_activity(copy).votes == {QUESTION: choice_id(after_a_timeout.choices[2])}


def test_a_renamed_notebook_is_known_by_its_prediction_from_then_on(kernel, copy):
    kernel.run("from retrylab import predict\npredict('swallowed-retry/only-ignore');")
    activity_file(copy).unlink()
    kernel.run("1")
    assert read_activity(copy).lesson == "swallowed-retry"


def test_a_damaged_file_starts_afresh_and_a_newer_one_is_left(kernel, copy):
    activity_file(copy).write_text("{")
    kernel.run("1")
    assert read_activity(copy).at > 0
    activity_file(copy).write_text('{"format": 2}')
    assert kernel.run("1") == "1"
    assert activity_file(copy).read_text() == '{"format": 2}'


def test_a_file_that_cannot_be_written_does_not_disturb_the_lesson(kernel, copy):
    activity_file(copy).mkdir()
    try:
        assert kernel.run("1") == "1"
        kernel.run(SOLUTION)
    finally:
        activity_file(copy).rmdir()
    assert EXERCISE in progress_file(copy).read_text()


@pytest.mark.parametrize("settings", [ON_A_HUB, {}], ids=["hub", "own machine"])
def test_only_on_a_hub_is_the_learner_told_and_their_lesson_noted(tmp_path, settings):
    (tmp_path / ".retrylab").mkdir()
    notebook = str(tmp_path / "02-states-Copy1.ipynb")
    with closing(Kernel(tmp_path, JPY_SESSION_NAME=notebook, **settings)) as kernel:
        messages = []
        kernel.client.execute_interactive(LOAD, output_hook=messages.append, timeout=120)
        assert (NOTICE.rpartition(". ")[2] in str(messages)) == bool(settings)
        if settings:
            assert read_activity(tmp_path).lesson == "states"
        else:
            kernel.run(vote(1))
            kernel.error(MAGIC + "def broken(:")
            assert list((tmp_path / ".retrylab").iterdir()) == []
