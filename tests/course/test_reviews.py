"""Each exercise's stored review is of its chosen repairs, and nothing gives a verdict away."""

import ast
import functools
import re
from collections import Counter

import pytest
from bs4 import BeautifulSoup
from lessons import COURSE, NOTEBOOKS, every, solution_of

from retrylab.learner.chapter import EXERCISE
from retrylab.learner.contents import course_contents
from retrylab.learner.selection import records_a_review
from retrylab.notebook.review import stored_review
from retrylab.team.cells import output_text
from retrylab.team.diffs import without_comments
from retrylab.team.repairs import REVIEW, answers
from retrylab.team.review import reviews

EXERCISES = every(EXERCISE)
ANSWERS = [answer for notebook in NOTEBOOKS for answer in answers(notebook.cells, COURSE.repairs)]
STARTERS = {answer.exercise: answer for answer in ANSWERS if answer.name == "starter"}
CHOSEN = {starter.exercise: each for starter, each in reviews(ANSWERS, COURSE.repairs).items()}
each_exercise = pytest.mark.parametrize("name", EXERCISES)


@functools.cache
def stored(name):
    """Each chosen attempt, with its part of the stored review."""
    html = stored_review(EXERCISES[name][0].path, name)
    page = BeautifulSoup(html, "html.parser", preserve_whitespace_tags={"code"})
    return list(zip(CHOSEN[name], page.select(".rl-review fieldset"), strict=True))


def lines(part, tags):
    return [code.text for code in part.select(f".rl-diff :is({tags}) > code")]


def filled(code):
    return [line for line in code.splitlines() if line.strip()]


@each_exercise
def test_an_author_chose_three_or_four_and_explained_each(name):
    assert (COURSE.repairs / name / REVIEW).is_file(), f"Choose them in repairs/{name}/{REVIEW}."
    right = [each for each in CHOSEN[name] if each.answer.passes]
    assert len(CHOSEN[name]) in (3, 4)
    assert 1 <= len(right) <= len(CHOSEN[name]) / 2
    assert all(each.drawn for each in right), "Name the situation to draw, after a colon."
    assert [each.answer.name for each in CHOSEN[name] if not each.answer.explanation] == []


@each_exercise
def test_a_cell_at_the_end_of_the_notebook_records_it(name):
    [cell] = [
        cell for cell in EXERCISES[name][0].cells if f'record_review("{name}")' in cell.source
    ]
    assert records_a_review(cell), "Give the cell the tag retrylab-review."
    later = EXERCISES[name][0].cells[EXERCISES[name][0].cells.index(cell) :]
    assert all(map(records_a_review, later))


@each_exercise
def test_each_diff_leads_from_the_starter_to_the_code_that_was_graded(name):
    for attempt, part in stored(name):
        assert lines(part, "span, del") == filled(without_comments(STARTERS[name].code))
        assert lines(part, "span, ins") == filled(attempt.code)
        assert not part.select(".rl-diff details :is(ins, del)")


@each_exercise
def test_each_verdict_is_its_repairs_and_has_a_timeline_that_quotes_the_diff(name):
    for attempt, part in stored(name):
        assert bool(part.select(".approve.good")) == attempt.answer.passes
        assert bool(part.select(".reject.good")) != attempt.answer.passes
        [timeline] = part.select(".rl-verdict .rl-time")
        if attempt.answer.passes:
            assert not timeline.select(".rl-say.bad"), "Draw a situation that reports no problem."
        numbered = {row.small.text: row.code.text.strip() for row in part.select(".rl-diff div")}
        for quote in timeline.select("li p"):
            if number := re.search(r" at line (\d+) $", quote.contents[0]):
                assert numbered[number[1]].startswith(quote.code.text.rstrip(".…"))


@each_exercise
def test_no_right_attempt_is_the_shown_solution(name):
    solution = ast.dump(ast.parse(solution_of(name)))
    assert solution not in [ast.dump(ast.parse(each.code)) for each in CHOSEN[name]]


@each_exercise
def test_before_the_choice_no_word_tells_right_from_wrong(name):
    besides_the_code = set()
    for attempt, part in stored(name):
        assert attempt.answer.name.removesuffix(".py") not in str(part)
        assert not re.search(r'#|"""|Breaks|(?i:wrong|right)', "\n".join(lines(part, "span, ins")))
        seen = part.select(":scope > :is(legend, .rl-decide)")
        besides_the_code.add(re.sub(r"request [A-D]|review-\w+", "", str(seen)))
    assert len(besides_the_code) == 1


def test_a_rival_is_drawn_without_the_page_that_only_keeps_the_worker_busy():
    drawn = [part.text for _, part in stored("dedupe-mark/fetch-once")]
    [rival] = [text for text in drawn if "A rival during the countdown" in text]
    assert "example.com/b" not in rival


def test_the_helpers_that_lesson_11_quotes_are_the_ones_that_its_exercise_imports():
    notebook = EXERCISES["review-your-code/act-on-the-findings"][0]
    [quoting] = [cell.source for cell in notebook.cells if "def download(" in cell.source]
    for module in ("client.py", "backoff.py"):
        source = (notebook.path.parent / "newscrawler" / module).read_text()
        assert source[source.index("def ") :] in quoting


def share_of_hits(guess):
    """How often a rule that picks one attempt of each review picks a right one."""
    return sum(guess(stored(name))[0].answer.passes for name in EXERCISES) / len(EXERCISES)


def changed(shown):
    return len(lines(shown[1], "ins, del"))


def like_the_others(review):
    counts = Counter(line for _, part in review for line in set(lines(part, "ins")))
    return lambda shown: sum(counts[line] == 1 for line in lines(shown[1], "ins"))


GUESSES = {
    "first": lambda review: review[0],
    "second": lambda review: review[1],
    "third": lambda review: review[2],
    "last": lambda review: review[-1],
    "longest code": lambda review: max(review, key=lambda shown: len(shown[0].code)),
    "shortest code": lambda review: min(review, key=lambda shown: len(shown[0].code)),
    "longest diff": lambda review: max(review, key=changed),
    "shortest diff": lambda review: min(review, key=changed),
    "odd one out": lambda review: max(review, key=like_the_others(review)),
    "most typical": lambda review: min(review, key=like_the_others(review)),
}


@pytest.mark.parametrize("guess", GUESSES)
def test_over_the_course_no_rule_of_thumb_finds_the_right_one_or_rules_it_out(guess):
    assert 0.1 <= share_of_hits(GUESSES[guess]) <= 0.5  # chance is about a third


def test_some_reviews_have_two_right_attempts_and_most_have_one():
    counts = Counter(sum(each.answer.passes for each in review) for review in CHOSEN.values())
    assert counts[1] > counts[2] >= 3


@pytest.mark.parametrize("name", ["tests-that-lie/catch-it", "from-nothing/whole-task"])
def test_attempts_that_are_mostly_the_same_new_code_show_where_they_differ(name):
    added = [set(lines(part, "ins")) for _, part in stored(name)]
    for (_, part), own in zip(stored(name), added, strict=True):
        marked = {mark.parent.code.text for mark in part.select(".rl-diff mark")}
        assert marked == own - set.intersection(*added) != set()


def test_no_attempt_waits_for_a_time_that_was_chosen_for_a_quick_test():
    code = "\n".join(each.code for review in CHOSEN.values() for each in review)
    assert re.findall(r".*\b0\.\d.*", code) == []


def test_learners_get_no_review_before_they_solve_and_never_run_one():
    for name, content in course_contents(COURSE).items():
        assert not re.search(rb"record_review|rl-review", content), name
    assert "Passed" in output_text(NOTEBOOKS[0].cells[-1].outputs)
