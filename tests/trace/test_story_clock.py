"""The clock beside a timeline tells the story's time, and reads no measured one."""

import random
from dataclasses import replace

import pytest
from large_traces import attempt, retrying, returns, send, traced
from stored_traces import RUNS, stored

from retrylab.crawler.story import Requested
from retrylab.draw.clock import clock_time
from retrylab.draw.timeline import Timeline
from retrylab.trace import events as ev


def times(trace, kind):
    return [row.time for row in Timeline(trace).rows if isinstance(row.event, kind)]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.1 + 0.2, "0.3 s"),
        (90, "90 s"),
        (180, "3 min"),
        (210, "3 min 30 s"),
        (3600, "1 h"),
        (3630, "1 h 30 s"),
        (90_061, "1 d 1 h"),
    ],
)
def test_a_time_has_at_most_two_units(seconds, text):
    assert clock_time(seconds) == text


def test_the_delays_of_retries_add_up():
    assert times(retrying([30, 60, 3600]), ev.Started) == [0, 30, 90, 3690]


def test_delays_that_overlap_do_not_add_up():
    messages = [send("task", number, delay=delay) for number, delay in enumerate([60, 30, 60])]
    runs = (event for n in (1, 0, 2) for event in attempt(messages[n], *returns(messages[n])))
    assert times(traced([*messages, *runs]), ev.Started) == [30, 60, 60]


@pytest.mark.parametrize(("alone", "expected"), [(True, [10, 20]), (False, [10, 10])])
def test_time_limits_add_up_only_on_a_pool_of_one(alone, expected):
    messages = [send("task", number) for number in range(2)]
    limit = ev.Intervened("hard limit", "the hard limit of 10 s is reached", 10)
    runs = (event for sent in messages for event in attempt(sent, limit, alone=alone))
    assert times(traced([*messages, *runs]), ev.Intervened) == expected


def test_the_failure_that_a_hard_limit_causes_is_not_before_the_limit():
    sent = send("task")
    failure = ev.Wrote(sent.task_id, "FAILURE", "TimeLimitExceeded")
    events = attempt(sent, failure, ev.Intervened("hard limit", "is reached", 10))
    assert times(traced([sent, *events]), ev.Wrote) == [10]


def test_gevents_timeout_is_not_before_the_limit():
    sent = send("task")
    raised = ev.Raised(0, "Timeout", "tasks.py:9", "sleep(60)", "Timeout", line=9)
    events = attempt(sent, raised, ev.Intervened("hard limit", "is reached", 10))
    assert times(traced([sent, *events]), ev.Raised) == [10]


@pytest.mark.parametrize(("is_limited", "expected"), [(True, [2]), (False, [4])])
def test_gevents_timeout_cuts_a_slow_request_short(is_limited, expected):
    sent, slow = send("task"), Requested("https://example.com/a", "slow", 4)
    raised = ev.Raised(0, "Timeout", "tasks.py:9", "site.get(url)", "Timeout", line=9)
    limits = [ev.Intervened("hard limit", "is reached", 2)] * is_limited
    assert times(traced([sent, *attempt(sent, slow, raised, *limits)]), ev.Raised) == expected


def test_a_rate_limit_spaces_the_starts():
    messages = [send("task", number) for number in range(3)]
    runs = [event for sent in messages for event in attempt(sent, *returns(sent))]
    runs = [replace(e, interval=30) if isinstance(e, ev.Started) else e for e in runs]
    assert times(traced([*messages, *runs]), ev.Started) == [0, 30, 60]


def test_a_get_that_times_out_has_waited_for_its_timeout():
    sent = send("task")
    events = [sent, ev.Waiting([sent.task_id]), ev.Got([sent.task_id], "timed out", "", "", 5)]
    assert times(traced(events), ev.Got) == [5]


def test_the_hour_of_a_visibility_timeout_is_shown():
    story = stored("killed-worker")
    assert times(story.trace, ev.Started) == [0, 3600]
    assert "<b>1 h</b>" in story.markup()


@pytest.mark.parametrize("name", RUNS)
def test_no_time_runs_backwards_and_the_storys_does_not_depend_on_load(name):
    story, jitter, late, events = stored(name), random.Random(name), 0, []
    for event in story.trace.recorded:
        late += jitter.uniform(0, 3)
        events.append(replace(event, at=event.at + late))
    told = [row.time for row in story.rows]
    assert told == sorted(told)
    assert told == [row.time for row in Timeline(replace(story.trace, recorded=events)).rows]
    measured = [row.seconds for row in story.rows if row.seconds is not None]
    assert measured == sorted(measured)
