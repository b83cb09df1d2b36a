"""A situation's caller may be a function, which sends tasks and checks them as it goes."""

import pytest

from retrylab.grading import promises as must
from retrylab.grading.caller import require
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.grade import Case, Result, Verdict, sentence
from retrylab.grading.steps import about, situation, step
from retrylab.notebook.verdict import verdict_figure

CELL = "@app.task\ndef size(url):\n    return len(url)\n"


@step
def size_is(caller, url, size):
    stored = caller.order("size", url).stored
    require(stored.value == str(size), f"the backend says {stored}")


def sees_only_its_own_tasks(caller):
    first = caller.order("size", "a")
    second = caller.order_with("bb", lambda: caller["size"].delay("bb").id)
    assert [*first.trace.tasks, *second.trace.tasks] == [first.task_id, second.task_id]
    assert [stored.value for stored in caller.wait_for_all("a").results] == ["1", "2"]


def returns_a_reason(caller):
    caller.order("size", "a")
    return "it was returned"


def checks_its_latest_order(caller):
    caller.order("size", "a")
    caller.order("size", "bb")
    require(False, "no")


def checks_an_earlier_order(caller):
    first = caller.order("size", "a")
    caller.order("size", "bb")
    must.end_in(first, "SUCCESS", "2")


def checks_one_url_of_two(caller):
    caller["size"].delay("a")
    caller["size"].delay("aa")
    must.fetch(caller.wait_for_all("a"))


def sends_two_and_fails(caller):
    caller.order("size", "bb")
    caller["size"].delay("ccc")
    require(False, "no")


SITUATIONS = [
    situation("kept", size_is("a", 1), size_is("bb", 2)),
    situation("broken", size_is("a", 1), about("two", size_is("bb", 3)), size_is("ccc", 4)),
    situation("orders", sees_only_its_own_tasks),
    situation("both", size_is("a", 2), promises=[lambda run: "the promise comes first"]),
    situation("missing", lambda caller: caller.order("crawl", "a")),
    Situation("returned", returns_a_reason, []),
    Situation("text", "got = size.delay('a').get(10)", [lambda run: f"got {run.names['got']}"]),
    Situation("assert", "got = size.delay('a').get(10)\nassert abs(got) == 2", []),
    Situation("message", "size.delay('a')\nassert False, 'it has a message'", []),
    situation("latest", checks_its_latest_order),
    situation("earlier", checks_an_earlier_order),
    situation("one URL", checks_one_url_of_two),
    situation("no order", size_is("a", 1), sends_two_and_fails),
]


@pytest.fixture(scope="module")
def cases():
    return {case.situation: case for case in check(Exercise(SITUATIONS), CELL).cases}


def test_each_way_to_break_a_promise_gives_its_reason(cases):
    assert {name: (case.result, case.reason) for name, case in cases.items()} == {
        "kept": (Result.PASSED, ""),
        "broken": (Result.FAILED, "for two, the backend says SUCCESS 2"),
        "orders": (Result.PASSED, ""),
        "both": (Result.FAILED, "the promise comes first"),
        "missing": (
            Result.FAILED,
            "calling your code should work, but it raised NameError: name 'crawl' is not defined",
        ),
        "returned": (Result.FAILED, "it was returned"),
        "text": (Result.FAILED, "got 1"),
        "assert": (Result.FAILED, "`abs(got) == 2` should be true, but `got` is 1"),
        "message": (Result.FAILED, "it has a message"),
        "latest": (Result.FAILED, "no"),
        "earlier": (
            Result.FAILED,
            "the task should end in SUCCESS 2, but the backend says SUCCESS 1",
        ),
        "one URL": (Result.FAILED, "the page should be fetched, but it was never requested"),
        "no order": (Result.FAILED, "no"),
    }


def test_no_step_is_taken_after_a_broken_promise(cases):
    assert len(cases["broken"].run.trace.tasks) == 2


@pytest.mark.parametrize(
    ("name", "drawn"),
    [
        ("broken", ["'bb'"]),
        ("latest", ["'bb'"]),
        ("earlier", ["'a'"]),
        ("one URL", ["'a'"]),
        ("no order", ["'bb'", "'ccc'"]),
        ("text", ["'a'"]),
    ],
)
def test_a_cases_trace_has_only_the_orders_that_broke_the_promise(cases, name, drawn):
    assert [sent.arguments for sent in cases[name].trace.tasks.values()] == drawn


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ("the page is gone", "The page is gone."),
        ("job_status said no", "job_status said no."),
        ("example.com/a is gone", "example.com/a is gone."),
        ("Is it gone?", "Is it gone?"),
    ],
)
def test_a_reason_becomes_a_sentence_and_a_name_keeps_its_case(reason, shown):
    assert sentence(reason) == shown


def test_what_could_not_be_checked_is_no_pass_and_hides_no_failure(cases):
    unchecked = Case("lost", Result.UNCHECKED, "The worker was killed.", cases["kept"].run)
    figure = verdict_figure(Verdict([cases["kept"], unchecked]))
    assert figure.text.startswith("Could not check.")
    assert "passes 1 of 2 situations" in figure.text
    shown = verdict_figure(Verdict([unchecked, cases["kept"], cases["latest"]])).body.striptags()
    assert shown.startswith(
        "Not yet. Your code passes 1 of 3 situations. latest: No."
        " Other situations: 1 could not be checked, 1 passed"
    )


def test_a_crash_test_shows_the_run_that_failed():
    def counted_once(caller):
        caller.order("count", "a")
        require(caller["redis_client"].get("count") == "1", "it should be counted once")

    cell = "@app.task(acks_late=True)\ndef count(url):\n    redis_client.incr('count')\n"
    [case] = check(Exercise([situation("", counted_once, faults=("duplicate",))]), cell).cases
    assert case.reason.startswith("a second copy ran ")
    assert case.reason.endswith(". It should be counted once.")
    assert len(case.trace.attempts) == 2
