"""At each step of a replay, every message and result is where the run had it."""

import re

import pytest
from stored_traces import RUNS, stored


def replay_of(name):
    return repr(stored(name).replay())


def steps(replay):
    """Each sentence, with what the parts hold."""
    found = re.findall(r"^ ?\d+\. (.*)((?:\n {6}.*)*)", replay, re.MULTILINE)
    return [
        (sentence, dict(re.findall(r" {6}([a-z' ]+): *(.*)", rest))) for sentence, rest in found
    ]


def at(replay, words):
    return next(parts for sentence, parts in steps(replay) if words in sentence)


def test_a_retry_has_been_sent_by_the_time_that_it_is_swallowed():
    replay = replay_of("swallowed-retry")
    assert at(replay, "catches Retry") == {
        "caller": "free to go on",
        "queue": "fetch, attempt 2",
        "children": "fetch, attempt 1 (line 11)",
    }
    assert at(replay, "takes attempt 2")["unacknowledged"] == "fetch, attempt 2"
    assert "unacknowledged" not in at(replay, "starts attempt 2")
    assert steps(replay)[-1][1] == {
        "caller": "free to go on",
        "result backend": "fetch: SUCCESS 'gave up'",
    }


def test_a_long_run_joins_an_attempts_sentences_until_a_fault_or_a_send():
    sentences = [sentence for sentence, _ in steps(replay_of("swallowed-retry"))]
    assert len(sentences) == 9
    assert sentences[2].endswith("a new message with the same task id, to run in 0.5 s.")
    assert sentences[3] == (
        "Line 9 raises Retry. The handler at line 11 catches Retry, so the worker never sees it."
    )


def test_a_short_run_has_a_step_for_each_sentence():
    assert not [sentence for sentence, _ in steps(replay_of("succeeds")) if ". " in sentence]


def test_a_late_message_stays_unacknowledged_and_goes_back_after_a_kill():
    replay = replay_of("killed-process")
    assert at(replay, "its process is killed")["children"] == "fetch, attempt 1 (line 5)"
    assert at(replay, "is lost").keys() == {"caller", "unacknowledged"}
    assert at(replay, "same message back").keys() == {"caller", "queue"}
    assert at(replay, "skips the wait")["unacknowledged"] == "fetch, attempt 2"
    assert steps(replay)[-1][1].keys() == {"caller", "result backend"}


def test_the_caller_waits_in_get_only_if_there_is_something_to_wait_for():
    replay = replay_of("get-waits")
    assert replay.count("The caller calls get()") == 1
    assert at(replay, "skips the wait")["caller"] == "waits in get()"
    assert "waits in get()" not in replay_of("get-comes-late")
    assert "The caller's get() returned" in replay_of("get-comes-late")


def test_a_long_run_counts_what_it_leaves_out():
    many = steps(replay_of("thirty-tasks"))
    assert len(many) == 81
    assert many[-1][0] == "40 steps left out. Nothing is left to do."
    assert many[-1][1]["result backend"].endswith("and 24 more")


def test_a_run_that_waits_says_so():
    sentence, parts = steps(replay_of("scheduled-retry"))[-1]
    assert "attempt 2 is scheduled, 180 s after it was sent" in sentence
    assert parts["main process"] == "fetch, attempt 2 (180 s delay)"


def test_arguments_and_source_stay_text():
    html = stored("markup").replay()._repr_html_()
    assert "<img" not in html
    assert "&#34;&gt;&lt;img&gt;" in html


def test_it_shows_each_worker_and_its_state():
    replay = replay_of("killed-worker")
    assert at(replay, "keeps it waiting")["old's children"] == "fetch, attempt 1 (line 5)"
    assert at(replay, "is killed by SIGKILL") == {
        "caller": "free to go on",
        "unacknowledged": "fetch, attempt 1",
        "old's state": "gone",
        "new's state": "not started",
    }
    again = at(replay, "starts attempt 1 again")
    assert again["new's children"] == "fetch, attempt 1 again (delivery 2) (line 5)"
    assert again["old's state"] == "gone"
    assert "new's state" not in again


def test_a_reset_leaves_nothing_running_held_or_queued():
    *_, (_, before), (sentence, after) = steps(replay_of("reset"))
    assert before.keys() == {"caller", "queue", "unacknowledged", "main process", "children"}
    assert "fetch #1, attempt 1 was stopped when the worker was replaced" in sentence
    assert after.keys() == {"caller"}


@pytest.mark.parametrize("name", ["reset-then-send", "killed-then-reset"])
def test_a_task_that_is_sent_after_a_reset_finds_a_fresh_worker(name):
    assert at(replay_of(name), "puts fetch('v')") == {
        "caller": "free to go on",
        "queue": "fetch #2, attempt 1",
    }


def test_a_message_that_reached_no_queue_is_never_shown_on_one():
    assert [parts.keys() for _, parts in steps(replay_of("unrouted"))] == [{"caller"}] * 2


def test_a_purged_message_leaves_the_queue():
    (_, first), *_, (sentence, last) = steps(replay_of("purged"))
    assert first["queue"] == "fetch, attempt 1"
    assert "is on no queue that a worker reads" in sentence
    assert "queue" not in last


@pytest.mark.parametrize("name", sorted(RUNS.keys() - {"scheduled-retry"}))
def test_a_run_that_is_over_leaves_no_message_in_the_picture(name):
    _, parts = steps(replay_of(name))[-1]
    assert not [part for part in parts if re.search("queue|unack|main process|children", part)]
