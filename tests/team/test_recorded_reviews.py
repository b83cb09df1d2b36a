"""`retrylab check` records a team's reviews, and a learner gets one after a solve."""

import contextlib
import shutil

import nbformat
from bs4 import BeautifulSoup
from editions import NOTEBOOK, REPAIRS, choose, edit, retrylab
from kernels import Kernel
from lessons import ROOT, solution_of

from retrylab.learner.chapter import EXERCISE, uses
from retrylab.notebook.review import stored_review
from retrylab.team.cells import shown_solution

NAME, OURS = "welcome-mail/one-mail", "swallowed-retry/let-it-through"


def attempts(html):
    return BeautifulSoup(html, "html.parser").select(".rl-review fieldset")


def check(edition):
    done = retrylab("check", edition)
    assert done.returncode == 0, done.stdout + done.stderr


def shown_by(kernel, source):
    messages = []
    kernel.client.execute_interactive(source, output_hook=messages.append, timeout=120)
    return "".join(each["content"].get("data", {}).get("text/html", "") for each in messages)


def test_a_repair_that_varies_or_needs_its_docstring_makes_the_review_smaller(edition):
    jitter = "default_retry_delay=__import__('random').uniform(60, 1000)"
    edit(edition / REPAIRS / "wrong_crm_first.py", "default_retry_delay=60", jitter)
    reads_it = 'def note():\n    """Mail."""\n    return 1\nassert note.__doc__\n@app.task'
    edit(edition / REPAIRS / "wrong_no_retry.py", "@app.task", reads_it)
    check(edition)
    shown = attempts(stored_review(edition / NOTEBOOK, NAME))
    drawn = sorted(("uniform" in each.text, bool(each.select(".rl-time"))) for each in shown)
    assert drawn == [(False, True), (False, True), (True, False)]
    before = (edition / NOTEBOOK).read_bytes()
    check(edition)
    assert (edition / NOTEBOOK).read_bytes() == before


def test_with_no_repairs_the_review_goes_and_a_reworded_lesson_of_ours_keeps_its_own(edition):
    shutil.rmtree(edition / "repairs")
    reworded = shutil.copy(ROOT / "notebooks/01-first-result.ipynb", edition / "notebooks")
    choose(edition, "welcome-mail", "first-result")
    check(edition)
    assert not stored_review(edition / NOTEBOOK, NAME)
    assert len(attempts(stored_review(edition / reworded, "first-result/bring-it-back"))) == 4


def test_a_copy_offers_the_teams_review_and_ours_only_after_a_solve(edition):
    copy = edition.parent / "mine"
    assert retrylab("copy", copy, "--course", edition).returncode == 0
    shutil.rmtree(edition)
    cells = nbformat.read(copy / "welcome-mail.ipynb", as_version=4).cells
    index = uses(cells, EXERCISE)[NAME]
    with contextlib.closing(Kernel(copy)) as kernel:
        kernel.run("%load_ext retrylab")
        unsolved = shown_by(kernel, cells[index].source)
        assert "Not yet" in unsolved
        assert attempts(unsolved) == []
        for name, code in {NAME: shown_solution(cells, index), OURS: solution_of(OURS)}.items():
            solved = shown_by(kernel, f"%%exercise {name}\n{code}")
            assert f'data-exercise="{name}"' in solved
            assert len(attempts(solved)) == 4


def test_a_listed_situation_that_the_exercise_does_not_have_is_a_problem(edition):
    (edition / REPAIRS / "review.txt").write_text("solution: The CRM fail twice\nwrong_no_retry.py")
    done = retrylab("check", edition)
    assert done.returncode == 1
    assert "there is no situation 'The CRM fail twice'; the exercise has " in done.stdout
