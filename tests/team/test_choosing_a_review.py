"""Which of a team's repairs are reviewed, and what is shown of their code."""

import shutil

import nbformat
import pytest
from bs4 import BeautifulSoup
from editions import NOTEBOOK, REPAIRS

from retrylab.cli import main
from retrylab.learner.syllabus import read_syllabus
from retrylab.team.diffs import diffs, hunks, without_comments
from retrylab.team.digest import is_checked
from retrylab.team.repairs import Answer, answers
from retrylab.team.review import Attempt, review_figure, reviews

RIGHT = "right_mail_on_the_first_attempt.py"
WRONG = ["wrong_crm_first.py", "wrong_gives_up_quietly.py", "wrong_no_retry.py"]


def chosen(edition):
    known = answers(nbformat.read(edition / NOTEBOOK, as_version=4).cells, edition / "repairs")
    [attempts] = reviews(known, edition / "repairs").values()
    return [each.answer.name for each in attempts]


def test_the_rule_takes_a_right_repair_and_the_three_wrong_ones_most_like_it(edition):
    (edition / REPAIRS / "wrong_at_a_glance.py").write_text("def sign_up(address): ...")
    assert sorted(chosen(edition)) == [RIGHT, *WRONG]


def test_a_copy_of_a_repair_does_not_take_the_place_of_another(edition):
    for name in WRONG:
        shutil.copy(edition / REPAIRS / name, edition / REPAIRS / f"{name[:-3]} - Copy.py")
    assert len(chosen(edition)) == 4


@pytest.mark.parametrize(
    ("name", "text"), [("review.txt", ""), (WRONG[0], '"""Other words."""'), (RIGHT, None)]
)
def test_no_site_is_built_from_a_review_whose_repairs_have_changed(edition, capsys, name, text):
    [lesson], path = read_syllabus(edition).own_lessons, edition / REPAIRS / name
    assert is_checked(lesson)
    path.unlink() if text is None else path.write_text(text)
    assert main(["book", str(edition)]) != 0
    assert "run `retrylab check` first" in capsys.readouterr().err


def test_fewer_repairs_give_a_smaller_review_and_then_none(edition):
    for name in (RIGHT, *WRONG[1:]):
        (edition / REPAIRS / name).unlink()
    assert sorted(chosen(edition)) == ["solution", WRONG[0]]
    (edition / REPAIRS / WRONG[0]).unlink()
    assert chosen(edition) == []


def test_a_list_chooses_them_but_not_their_order_and_an_empty_one_gives_no_review(edition):
    listed = edition / REPAIRS / "review.txt"
    listed.write_text(f"solution: The CRM stays down\r\n\r\n{WRONG[2]}\r\n", encoding="utf-8-sig")
    first = chosen(edition)
    listed.write_text(f"# Ours: two\n{WRONG[2]}\nsolution")
    assert first == chosen(edition)
    assert sorted(first) == ["solution", WRONG[2]]
    listed.write_text("")
    assert chosen(edition) == []


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["solution", "wrong_gone.py"], "names 'wrong_gone.py', which is not one of: solution, "),
        (WRONG, "must name a right answer and a wrong one"),
        (["solution", RIGHT, *WRONG], "at most 4 in all"),
    ],
)
def test_a_bad_list_is_a_problem_that_names_its_file(edition, capsys, names, said):
    (edition / REPAIRS / "review.txt").write_text("\n".join(names))
    assert main(["check", str(edition)]) == 1
    printed = capsys.readouterr().out
    assert f"problem: {REPAIRS}/review.txt " in printed
    assert said in printed


def test_comments_and_docstrings_go_and_text_that_looks_like_them_stays():
    code = '''"""Breaks: it"""
# the bug is below
def one():  # é, here
    """Wrong on purpose."""
    return """
# kept
""", "#2"
def two():
    """Its whole body."""
def three(): """On one line."""; return 3
'''
    kept = code.replace("  # é, here", "").replace('    """Wrong on purpose."""\n', "")
    assert without_comments(code) == "\n".join(kept.splitlines()[2:])
    assert without_comments("def broken(:  # mend it") == "def broken(:  # mend it"


def test_far_lines_are_folded_unless_another_attempt_changes_them():
    starter = "\n".join(f"step({n})" for n in range(20))
    attempts = [starter.replace(f"({n})", "(None)") for n in (0, 19)]
    runs = [(folded, len(lines)) for folded, lines in hunks(diffs(starter, attempts)[0])]
    assert runs == [(False, 4), (True, 14), (False, 3)]


def test_a_teams_code_and_words_stay_text():
    tag = "<img src=x onerror=alert(1)>"
    run = {"passes": False, "situation": tag, "reason": tag, "timeline": "", "text": ""}
    answer = Answer(f'"{tag}', "wrong_a.py", f'"""{tag}"""\nprint({tag!r})', False)
    page = BeautifulSoup(review_figure(answer, {Attempt(answer): run}).html, "html.parser")
    assert not page.select("img")
    assert page.text.count(tag) == 4
