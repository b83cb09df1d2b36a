"""A situation's caller may be a function, which sends tasks and checks them as it goes."""

import pytest

from retrylab.grading.caller import require
from retrylab.grading.check import check
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.grade import Result
from retrylab.grading.steps import about, situation, step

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


SITUATIONS = [
    situation("kept", size_is("a", 1), size_is("bb", 2)),
    situation("broken", size_is("a", 1), about("two", size_is("bb", 3)), size_is("ccc", 4)),
    situation("orders", sees_only_its_own_tasks),
    situation("both", size_is("a", 2), promises=[lambda run: "the promise comes first"]),
    situation("missing", lambda caller: caller.order("crawl", "a")),
    Situation("returned", returns_a_reason, []),
    Situation("text", "got = size.delay('a').get(10)", [lambda run: f"got {run.names['got']}"]),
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
            "calling your task raised NameError: name 'crawl' is not defined",
        ),
        "returned": (Result.FAILED, "it was returned"),
        "text": (Result.FAILED, "got 1"),
    }


def test_no_step_is_taken_after_a_broken_promise(cases):
    assert len(cases["broken"].run.trace.tasks) == 2
