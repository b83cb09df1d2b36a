"""No effect comes before its cause, and unrelated events read the same however they fell."""

import pytest
from histories import PLANS, play
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from retrylab.draw.timeline import Timeline
from retrylab.trace import causality
from retrylab.trace import events as ev
from retrylab.trace.causality import causal_order
from retrylab.trace.trace import Trace

SCHEDULES = st.randoms(use_true_random=False)
seeded = settings(
    max_examples=300, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def assert_causes_come_first(history):
    place = {event: index for index, event in enumerate(causal_order(history.recorded))}
    assert place.keys() == set(history.recorded)
    for cause, effect, link in history.must_precede:
        assert place[cause] < place[effect], link
    for strand in {event.strand for event in history.recorded}:
        places = [place[event] for event in history.recorded if event.strand == strand]
        assert places == sorted(places)


@seed(1)
@seeded
@given(PLANS, SCHEDULES, st.booleans())
def test_no_effect_comes_before_its_cause(plans, schedule, one_process):
    assert_causes_come_first(play(plans, schedule.choice, one_process))


@seed(2)
@seeded
@given(PLANS, SCHEDULES)
def test_a_sender_may_record_its_message_late(plans, schedule):
    history = play(plans, schedule.choice, one_process=False)
    *_, last_sent = (e for e in history.recorded if isinstance(e, ev.Published))
    late = [e for e in history.recorded[history.recorded.index(last_sent) :] if not e.strand]
    if len(late) == 1:  # the caller did nothing more
        history.recorded.remove(last_sent)
        history.recorded.append(last_sent)
    assert_causes_come_first(history)


@pytest.mark.parametrize(
    ("rule", "link"),
    [
        ("_messages", "message"),
        ("_shared_data", "key|mark|write"),
        ("_reads", "read"),
        ("_one_at_a_time", "turn"),
    ],
)
def test_the_property_fails_without_each_kind_of_edge(monkeypatch, rule, link):
    monkeypatch.setattr(causality, rule, lambda *_: ())

    @seed(1)
    @settings(seeded, phases=[Phase.generate], report_multiple_bugs=False)
    @given(PLANS, SCHEDULES, st.booleans())
    def check(plans, schedule, one_process):
        assert_causes_come_first(play(plans, schedule.choice, one_process))

    with pytest.raises(AssertionError, match=link):
        check()


@seed(3)
@seeded
@given(PLANS, SCHEDULES, SCHEDULES)
def test_unrelated_tasks_tell_one_story_under_any_schedule(plans, one, another):
    stories = [
        repr(Timeline(Trace(play(plans, s.choice, one_process=False, shared_data=False).recorded)))
        for s in (one, another)
    ]
    assert stories[0] == stories[1]


@seed(4)
@seeded
@given(PLANS, SCHEDULES)
def test_one_process_shows_its_attempts_in_turn_and_never_side_by_side(plans, schedule):
    recorded = play(plans, schedule.choice, one_process=True).recorded
    told = [e for e in causal_order(recorded) if isinstance(e, ev.Started | ev.Ended)]
    assert told == [e for e in recorded if isinstance(e, ev.Started | ev.Ended)]


def test_a_wait_that_timed_out_comes_after_what_it_saw_and_before_what_it_missed():
    recorded = [
        ev.Published("m1", "t1", "task", delay=5),
        ev.Published("m2", "t2", "task"),
        ev.Received("m1", strand="a"),
        ev.Received("m2", strand="b"),
        seen := ev.Started("task", strand="a"),
        wait := ev.Got(["t2"], "timed out", "", ""),
        missed := ev.Started("task", strand="b"),
    ]
    assert [e for e in causal_order(recorded) if e in (seen, wait, missed)] == [seen, wait, missed]


def test_the_caller_goes_on_only_after_all_that_came_before_a_skip():
    """No countdown says that the first task, held by a rate limit, ran later than the second."""
    recorded = [
        ev.Published("m1", "t1", "limited"),
        ev.Published("m2", "t2", "task", delay=5),
        ev.Received("m1", strand="a"),
        ev.Received("m2", strand="b"),
        ev.Skipped(5, strand=ev.WORKER),
        earlier := ev.Started("task", strand="b"),
        ev.Skipped(55, strand=ev.WORKER),
        ev.Started("limited", strand="a"),
        ev.Wrote("t1", "SUCCESS", strand="a"),
        read := ev.Read("t1", "SUCCESS"),
    ]
    assert [e for e in Trace(recorded).events if e in (earlier, read)] == [earlier, read]


def test_two_held_copies_of_a_message_read_the_same_whichever_starts_first():
    def story(first, second):
        recorded = [
            ev.Published("m", "t", "task", delay=2),
            ev.Received("m", True, strand="a"),
            ev.Restored("m"),
            ev.Received("m", True, strand="b"),
        ]
        for strand in (first, second):
            recorded += [ev.Started("task", strand=strand), ev.Finished(strand=strand)]
        return repr(Timeline(Trace(recorded)))

    assert story("a", "b") == story("b", "a")


def test_what_a_task_outside_the_trace_did_stays_after_what_it_may_have_read():
    recorded = [
        ev.Published("m1", "part", "task", delay=5),
        ev.Received("m1", strand="a"),
        ev.Started("task", strand="a"),
        ev.Wrote("part", "SUCCESS", strand="a"),
        ev.Published("m2", "whole", "task", strand="outsider"),
    ]
    assert causal_order(recorded) == recorded


@pytest.mark.parametrize(
    "command",
    [
        "EVALSHA 3f 1 lock token",
        "DEL other lock",
        "MSET a 1 lock 2",
        "RENAME a lock",
        "GET b'lock'",
    ],
)
def test_a_redis_command_is_ordered_by_each_of_its_keys(command):
    [on_the_lock] = ev.Command(["SET", "lock", "token", "NX"], "True").touches()
    touched = ev.Command(command.split(), "1").touches()
    assert on_the_lock in touched
    assert ("redis", "token") not in touched
