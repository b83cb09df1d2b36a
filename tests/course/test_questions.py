"""A question's answer is what the stored output shows, and nbval checks that on the worker."""

import re

import pytest
from lessons import QUESTION, every, output_text

from retrylab import course
from retrylab.course.model import Question

QUESTIONS = every(QUESTION)


def result_of(name):
    """The folded outputs between the question and the next prose."""
    notebook, index = QUESTIONS[name]
    outputs = []
    for cell in notebook.cells[index + 1 :]:
        if cell.cell_type != "code":
            break
        if cell.outputs:
            assert "hide-output" in cell.metadata.get("tags", []), "tag the result hide-output"
        outputs += cell.outputs
    assert outputs, "put the cell that answers the question straight after it"
    return output_text(outputs)


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_result_shows_the_right_choice_and_no_other(name):
    choices = course.find(name, Question).choices
    shown = [choice.text for choice in choices if re.search(choice.shows, result_of(name))]
    assert shown == [choice.text for choice in choices if choice.right]
    assert len(shown) == 1
