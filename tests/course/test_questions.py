"""A question's answer is what the stored output shows, and nbval checks that on the worker."""

import re

import pytest
from lessons import every

from retrylab import course
from retrylab.course.model import Question
from retrylab.learner.chapter import QUESTION
from retrylab.team.cells import answer_to, answering_cells

QUESTIONS = every(QUESTION)


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_result_follows_straight_after_and_is_folded(name):
    shown = [cell for cell in answering_cells(*QUESTIONS[name]) if cell.outputs]
    assert shown, "put the cell that answers the question straight after it"
    for cell in shown:
        assert "hide-output" in cell.metadata.get("tags", []), "tag the result hide-output"


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_result_shows_the_right_choice_and_no_other(name):
    choices = course.find(name, Question).choices
    result = answer_to(*QUESTIONS[name])
    shown = [choice.text for choice in choices if re.search(choice.shows, result)]
    assert shown == [choice.text for choice in choices if choice.right]
    assert len(shown) == 1
