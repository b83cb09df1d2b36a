"""A question's answer is what the stored output shows, and nbval checks that on the worker."""

import pytest
from lessons import COURSE, every

from retrylab.course.model import Question
from retrylab.hub.activity import REWORDED, choice_id
from retrylab.learner.chapter import QUESTION, read_notebook
from retrylab.team.cells import answering_cells
from retrylab.team.shape import wrong_answers

QUESTIONS = every(QUESTION)


@pytest.mark.parametrize("name", REWORDED)
def test_a_vote_for_a_reworded_choice_leads_to_one_of_todays(name):
    todays = set(map(choice_id, COURSE.find(name, Question).choices))
    assert set(REWORDED[name].values()) <= todays, "update hub/reworded_choices.json"


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_result_is_folded(name):
    notebook, index = QUESTIONS[name]
    for cell in answering_cells(notebook.cells, index):
        assert not cell.outputs or "hide-output" in cell.metadata.get("tags", []), "`make record`"


@pytest.mark.parametrize("lesson", COURSE.lessons, ids=lambda lesson: lesson.slug)
def test_each_result_shows_the_right_choice_and_no_other(lesson):
    assert list(wrong_answers(lesson, read_notebook(lesson.path)["cells"])) == []
