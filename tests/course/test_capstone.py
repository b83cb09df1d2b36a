"""The capstone's five faults hide one another, and the audit cannot see the last.

The repairs are the diffs that the notebook shows to a learner who is stuck.
"""

import functools
import re
from dataclasses import dataclass

import pytest
from lessons import ROOT, Notebook

from retrylab.audit import audit
from retrylab.course.capstone import the_incident
from retrylab.grading.check import check
from retrylab.grading.grade import Result
from retrylab.learner.chapter import EXERCISE
from retrylab.team.cells import magic_body, shown_solution
from retrylab.trace import events as ev

NOTEBOOK = Notebook(ROOT / "notebooks/12-capstone.ipynb")
[INDEX] = NOTEBOOK.uses(EXERCISE).values()
STARTER = magic_body(NOTEBOOK.cells[INDEX]) + "\n"


@dataclass(frozen=True)
class Entry:
    symptom: str
    diffs: tuple[str, ...]


ENTRIES = [
    Entry(summary[1], tuple(re.findall("```diff\n(.*?)```", cell.source, re.DOTALL)))
    for cell in NOTEBOOK.cells
    if (summary := re.match("<details><summary>“(.+?)”: the fix</summary>", cell.source))
]


def retry_raises_type_error(trace):
    return any(raised.exception == "TypeError" for raised in trace.of(ev.Raised))


def retry_is_swallowed(trace):
    return bool(trace.swallowed_retries)


def backend_says_that_a_retry_skipped(trace):
    return any(trace.backend[retry.task_id].value == "'skipped'" for retry in trace.retries)


def last_attempt_reports_nothing(trace):
    return any(a.message.retries == 2 and not a.of(ev.Published) for a in trace.attempts)


def report_stores_a_result(trace):
    return any(trace.tasks[w.task_id].task.endswith("report_outage") for w in trace.of(ev.Wrote))


# Read from the traces, so that the order of the grader's promises cannot be what hides a fault.
SIGNS = [
    retry_raises_type_error,
    retry_is_swallowed,
    backend_says_that_a_retry_skipped,
    last_attempt_reports_nothing,
    report_stores_a_result,
]
each_fault = pytest.mark.parametrize("fault", range(5), ids=[sign.__name__ for sign in SIGNS])


def repaired(faults):
    code = STARTER
    for diff in (diff for fault in faults for diff in ENTRIES[fault].diffs):
        lines = diff.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert code.count(old) == 1, diff
        code = code.replace(old, new)
    return code


@functools.cache
def verdict_on(code):
    return check(the_incident, code)


def signs_in(verdict):
    return [sign for sign in SIGNS if any(sign(case.run.trace) for case in verdict.cases)]


def first_symptom(verdict):
    assert verdict.result is Result.FAILED
    return next(case.reason for case in verdict.cases if case.result is Result.FAILED)


def test_the_crawler_to_repair_is_the_one_that_was_reproduced():
    [worker] = [cell for cell in NOTEBOOK.cells[:INDEX] if cell.source.startswith("%%worker")]
    assert magic_body(worker) + "\n" == STARTER


def test_each_fold_is_a_read_only_cell_of_its_own():
    folds = [cell for cell in NOTEBOOK.cells if "<details>" in cell.source]
    for cell in folds:
        assert cell.source.count("<details>") == 1
        assert cell.source.startswith("<details>")
        assert cell.source.endswith("</details>")
        assert cell.metadata.editable is False
    summaries = [re.search("<summary>(.*)</summary>", cell.source)[1] for cell in folds]
    assert [summary for summary in summaries if summary.startswith("“")] == [
        f"“{entry.symptom}”: {part}" for entry in ENTRIES for part in ("where to look", "the fix")
    ]


@each_fault
def test_a_fault_shows_once_those_before_it_are_repaired_and_hides_the_rest(fault):
    assert signs_in(verdict_on(repaired(range(fault)))) == [SIGNS[fault]]


@each_fault
def test_each_verdict_leads_to_one_entry_and_it_holds_the_next_repair(fault):
    symptom = first_symptom(verdict_on(repaired(range(fault))))
    assert [entry for entry in ENTRIES if entry.symptom in symptom] == [ENTRIES[fault]]


@each_fault
def test_a_fault_fails_the_crawl_alone_and_still_leads_to_its_entry(fault):
    others = [other for other in range(5) if other != fault]
    assert ENTRIES[fault].symptom in first_symptom(verdict_on(repaired(others)))


@each_fault
def test_no_fault_shows_on_a_healthy_site(fault):
    cases = verdict_on(repaired(range(fault))).cases
    passed = {case.situation for case in cases if case.result is Result.PASSED}
    assert {"A quiet night", "Two crawls at once"} <= passed


def test_the_five_repairs_pass_and_make_the_shown_solution():
    verdict = verdict_on(repaired(range(5)))
    assert verdict.result is Result.PASSED
    assert signs_in(verdict) == []
    # The solution also drops the import that the fourth repair leaves unused, and lets pages fail.
    tidied = repaired(range(5)).replace("MaxRetriesExceededError, ", "")
    assert tidied.replace('return "gave up"', "raise") == shown_solution(NOTEBOOK.cells, INDEX)


def test_the_other_repair_that_the_fourth_entry_offers_passes():
    code = repaired([0, 1, 2, 4]).replace(", exc=err", "")
    assert verdict_on(code).result is Result.PASSED


@pytest.mark.parametrize(
    ("repairs", "rules"),
    [
        (0, {"positional-argument"}),
        (1, {"swallowed-retry", "mark-before-work", "dead-handler"}),
        (2, {"mark-before-work", "dead-handler"}),
        (3, {"dead-handler"}),
        (4, set()),
        (5, set()),
    ],
)
def test_the_audit_finds_four_faults_and_calls_the_rest_clean(repairs, rules, tmp_path):
    path = tmp_path / "incident.py"
    path.write_text(repaired(range(repairs)))
    report = audit([path])
    assert not report.problems
    assert {finding.rule for finding in report.findings} == rules
