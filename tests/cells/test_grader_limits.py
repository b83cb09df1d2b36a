"""A fault of the lab's is never a verdict, and a fault of the learner's always is."""

import dataclasses

import pytest
from celery import _state

from retrylab import course
from retrylab.errors import CellError, LabError
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.grade import Result

EXERCISE = course.find("swallowed-retry/let-it-through", Exercise)
ONE_SITUATION = dataclasses.replace(EXERCISE, situations=EXERCISE.situations[:1])
CRAWL = "import os, time\n@app.task(bind=True, max_retries=None)\ndef crawl(self, url):\n    "


def test_a_dead_worker_is_could_not_check():
    [case] = check(ONE_SITUATION, CRAWL + "os.kill(os.getppid(), 9); time.sleep(60)").cases
    assert case.result is Result.UNCHECKED
    assert "The worker was killed" in case.reason


def test_our_own_time_out_is_could_not_check():
    class Impatient(Situation):
        def experiment(self, code):
            return dataclasses.replace(super().experiment(code), seconds=0.5)

    exercise = dataclasses.replace(EXERCISE, situations=[Impatient("", "crawl.delay('u')", [])])
    assert check(exercise, CRAWL + "time.sleep(60)").result is Result.UNCHECKED


def test_retrying_without_end_fails():
    [case] = check(ONE_SITUATION, CRAWL + "self.retry(countdown=0.05)").cases
    assert case.result is Result.FAILED
    assert case.reason == "the task should stop, but it was still going after 8 attempts"


def test_a_renamed_task_fails_and_says_which_name_is_missing():
    [case] = check(ONE_SITUATION, "@app.task\ndef other(url): pass").cases
    assert case.result is Result.FAILED
    assert "'crawl' is not defined" in case.reason


def test_a_syntax_error_is_shown_at_its_line():
    with pytest.raises(CellError, match="Cell, line 2"):
        check(ONE_SITUATION, "\ndef broken(:")


@pytest.mark.parametrize("name", ["swallowed-retry/typo", "no-such-lesson/x", "", "../x/y"])
def test_an_unknown_exercise_is_refused(name):
    with pytest.raises(LabError, match="There is no exercise named"):
        course.find(name, Exercise)


def test_a_get_with_no_timeout_does_not_hang_the_grader():
    exercise = Exercise([Situation("", "crawl.delay('u').get()", [])])
    ignoring = f"from celery.exceptions import Ignore\n{CRAWL}raise Ignore"
    assert check(exercise, ignoring).result is Result.UNCHECKED


def test_an_eager_repair_leaves_get_allowed():
    eager = f"app.conf.task_always_eager = True\n{CRAWL}time.sleep(0.2)"
    assert check(EXERCISE, eager).result is Result.FAILED
    assert not _state.task_join_will_block()
