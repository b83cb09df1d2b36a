"""A repair that sleeps through its delay gets a reason, and not "Could not check"."""

from retrylab.course.retry_budget import spend_it_well
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise
from retrylab.grading.grade import Result

SLEEPS = """\
import time

@app.task
def crawl(url):
    time.sleep(30)
"""


def test_a_task_that_sleeps_is_stopped_and_fails():
    verdict = check(Exercise(spend_it_well.situations[:1]), SLEEPS)
    assert verdict.result is Result.FAILED
    assert "a task that sleeps" in verdict.cases[0].reason
