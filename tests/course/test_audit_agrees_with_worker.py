"""The worker is the judge: the audit finds the faults that an explorer's runs show, and no others.

Settings that differ only in how the site answers share their code. A finding is then right if any
of their runs shows the fault.
"""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache

import pytest
from lessons import every

from retrylab import course
from retrylab.audit import audit
from retrylab.audit.rules import RULES
from retrylab.course.model import Explorer
from retrylab.crawler import story
from retrylab.grading.experiments import run_experiments
from retrylab.grading.promises import PAGE_GIVEN
from retrylab.learner.chapter import EXPLORER
from retrylab.trace import events as ev

DEFAULT_RETRY_DELAY = 180

# An explorer's code uses the `app` that the lab provides. A file has to say what that is.
PREAMBLE = (
    "from celery import Celery\nfrom redis import Redis\napp = Celery()\nredis_client = Redis()\n"
)


def retried_by_hand(attempt):
    return any(raised.exception == "Retry" for raised in attempt.of(ev.Raised))


def swallowed_retry(trace):
    """An attempt sent a retry, and did not end in Retry."""
    return any(attempt.went_on_after_retry for attempt in trace.attempts)


def double_retry(trace):
    return any(len(attempt.retries_sent) > 1 for attempt in trace.attempts)


def positional_argument(trace):
    """A call of retry() raised TypeError, and sent nothing."""
    return any(
        raised.exception == "TypeError" and ".retry(" in raised.source and not attempt.retries_sent
        for attempt in trace.attempts
        for raised in attempt.of(ev.Raised)
    )


def unknown_keyword(trace):
    """The task asked for the same call again, and got the delay that nobody asks for."""
    return any(
        sent.delay == DEFAULT_RETRY_DELAY and sent.arguments == attempt.message.arguments
        for attempt in filter(retried_by_hand, trace.attempts)
        for sent in attempt.retries_sent
    )


def autoretry_defeated(trace):
    """The site was down, and no retry came of it. Only for tasks that list that error."""
    first = trace.attempts[0]
    return any(r.answer == "down" for r in first.of(story.Requested)) and not first.retries_sent


def mark_before_work(trace):
    """A retry looked in Redis, and returned without asking for a page that nobody had fetched."""
    never_fetched = PAGE_GIVEN.isdisjoint(request.answer for request in trace.of(story.Requested))
    return never_fetched and any(
        attempt.of(ev.Command) and not attempt.of(story.Requested)
        for attempt in trace.attempts
        if attempt.message.retries
    )


def dead_handler(trace):
    """The retries ran out, and nothing marked the page. Only for tasks with such a handler."""
    return not trace.of(story.Marked)


ANY_RETRY = [swallowed_retry, double_retry, positional_argument, unknown_keyword, mark_before_work]

# A rule with no judge for an explorer must find nothing in it.
JUDGES = {
    "autoretry/handlers": [*ANY_RETRY, autoretry_defeated],
}


def rule_of(judge):
    return judge.__name__.replace("_", "-")


def experiments_of(name):
    explorer = course.find(name, Explorer)
    return [explorer.experiment(*setting) for setting in explorer.settings]


def with_a_forked_retry(experiments):
    """The dedupe marks under a broad handler that retries, which their lesson leaves out."""
    gives_up = 'except Exception:\n        mark_failed(url)\n        return "gave up"'
    retries = "except Exception as err:\n        self.retry(exc=err, countdown=60)"
    forked = [
        replace(experiment, code=experiment.code.replace(gives_up, retries))
        for experiment in experiments
        if gives_up in experiment.code
    ]
    assert forked, "the explorer's broad handler has changed shape"
    return forked


def with_an_unexpected_error(experiments):
    """A broad handler that retries has a way to skip itself that "down" never takes."""
    return [
        replace(experiment, caller=experiment.caller.replace('"down"', '"gone"'))
        for experiment in experiments
        if '"down"' in experiment.caller
    ]


@cache
def faults_by_code(name):
    """The code of each setting, with the faults that its runs show."""
    experiments = experiments_of(name)
    if name == "dedupe-mark/marks-and-troubles":
        experiments += with_a_forked_retry(experiments)
        experiments += with_an_unexpected_error(experiments)
    faults = defaultdict(set)
    for run in run_experiments(experiments, course.find(name, Explorer).share_workers):
        assert not run.trace.problem
        judges = JUDGES.get(name, ANY_RETRY)
        if "except MaxRetriesExceededError" in run.experiment.code:
            judges = [*judges, dead_handler]
        faults[run.experiment.code] |= {rule_of(judge) for judge in judges if judge(run.trace)}
    return faults


def faults_found(code, folder):
    path = folder / "tasks.py"
    path.write_text(PREAMBLE + code)
    report = audit([path])
    assert not report.problems
    # tests/audit/test_audit_words_on_the_worker.py judges that one.
    return {finding.rule for finding in report.findings} - {"ignored-setting"}


COVERED = [
    name
    for name in every(EXPLORER)
    if any(re.search(r"\.retry\(|autoretry_for", each.code) for each in experiments_of(name))
]


@pytest.mark.parametrize("name", COVERED)
def test_the_audit_finds_the_faults_that_happen_and_no_others(name, tmp_path):
    disagreements = [
        f"{code}\nThe worker showed {sorted(happened)}, and the audit found {sorted(found)}."
        for code, happened in faults_by_code(name).items()
        if (found := faults_found(code, tmp_path)) != happened
    ]
    assert not disagreements, "\n\n".join(disagreements)


def test_every_rule_about_retries_was_put_to_the_worker():
    happened = {
        rule for name in COVERED for rules in faults_by_code(name).values() for rule in rules
    }
    assert happened == {rule.name for rule in RULES} - {
        "get-in-task",
        "ignored-setting",
        "wrong-type",
    }
