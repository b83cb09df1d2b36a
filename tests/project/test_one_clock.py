"""A skip moves the clock that tasks and tests read, and a wait ends when nothing more can come."""

import contextlib
import importlib
import itertools
import math
import time
import uuid
from datetime import UTC, datetime
from unittest.mock import patch

import celery
import clock_tasks as tasks
import pytest
import time_machine
from celery import chord
from celery.exceptions import TimeoutError as GetTimeout
from clock_tasks import app
from freezegun import freeze_time

from retrylab import limits, real_worker, timeline
from retrylab.errors import LabError
from retrylab.servers.redis.expiries import MANY_KEYS

NEW_YEAR = datetime(2020, 1, 1, tzinfo=UTC)
HOUR = 3600


def offset():
    return time.time() - time.monotonic()


@contextlib.contextmanager
def setting(**settings):
    before = {name: app.conf.get(name) for name in settings}
    app.conf.update(settings)
    try:
        yield
    finally:
        app.conf.update(before)


@pytest.mark.parametrize("pool", ["solo", "threads", "prefork"])
def test_a_five_minute_deadline_takes_six_attempts(pool):
    with real_worker(app, pool=pool):
        before = offset()
        assert tasks.poll_until.delay(time.time() + 299).get(timeout=30) == 6
        assert 270 < offset() - before <= 300


def test_a_message_that_expires_is_drawn_after_a_retry_that_was_due_sooner():
    with real_worker(app):
        retrying = tasks.again.delay(1, 30)
        story = timeline(retrying, tasks.again.apply_async([0, 0], countdown=60, expires=20))
    assert [row.time for row in story.rows if row.starts] == [0, 30]
    assert story.rows[-1].time == 60


def test_the_clock_is_real_again_after_a_block_that_fails():
    before = offset()
    with pytest.raises(ZeroDivisionError), real_worker(app):
        tasks.again.delay(1, HOUR / 2).get(timeout=30)
        raise ZeroDivisionError
    assert offset() == pytest.approx(before, abs=5)
    assert not time_machine.escape_hatch.is_travelling()


def test_a_timeline_after_the_block_leaves_the_clock_real():
    before = offset()
    with real_worker(app) as lab:
        tasks.again.delay(1, HOUR / 2).get(timeout=30)
    assert lab.timeline(wait=0).attempts == 2
    assert offset() == pytest.approx(before, abs=5)


def test_an_entry_of_an_in_memory_cache_expires():
    with real_worker(app):
        marks = [tasks.mark.apply_async(countdown=seconds) for seconds in (0, 50, 150)]
        assert [each.get(timeout=30) for each in marks] == [True, False, True]


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("tick", [False, True])
@pytest.mark.parametrize("travel", [freeze_time, time_machine.travel])
def test_a_skip_moves_the_tests_own_clock(travel, tick, inside):
    blocks = [travel(NEW_YEAR, tick=tick), real_worker(app)]
    before = offset()
    with blocks[inside]:
        with blocks[not inside]:
            assert tasks.not_before.delay(NEW_YEAR.timestamp() + 1200).get(timeout=30) == 2
            moved = time.time() - NEW_YEAR.timestamp()
            assert moved == pytest.approx(1200, abs=30 if tick else 0.01)
        if inside:  # the lab's clock has moved too, and still does
            assert tasks.poll_until.delay(time.time() + 59).get(timeout=30) == 2
        else:
            assert time.time() == pytest.approx(NEW_YEAR.timestamp(), abs=30 if tick else 0.01)
    assert offset() == pytest.approx(before, abs=5)


def test_a_travel_that_begins_in_the_block_may_outlast_it():
    before, travel = offset(), time_machine.travel(NEW_YEAR, tick=False)
    with real_worker(app):
        travel.start()
    assert datetime.now(UTC) == NEW_YEAR
    travel.stop()
    assert offset() == pytest.approx(before, abs=5)


def test_a_prefork_worker_follows_a_travel_that_begins_later():
    with real_worker(app, pool="prefork"):
        tasks.again.delay(1, 600).get(timeout=30)
        timeline()
        with time_machine.travel(NEW_YEAR):
            assert tasks.not_before.delay(NEW_YEAR.timestamp() + 1200).get(timeout=30) == 2


@pytest.mark.parametrize(
    ("travel", "move"), [(freeze_time, "tick"), (time_machine.travel, "shift")]
)
def test_a_prefork_worker_follows_a_clock_that_the_test_moves(travel, move):
    with travel(NEW_YEAR) as clock, real_worker(app, pool="prefork"):
        timeline(tasks.again.delay(0, 0))
        getattr(clock, move)(1500)
        assert tasks.not_before.delay(NEW_YEAR.timestamp() + 1200).get(timeout=30) == 1


@pytest.mark.parametrize(("name", "value"), [("uuid.uuid4", uuid.UUID(int=7)), ("time.time", 1e9)])
def test_a_patched_id_or_time_changes_no_delay(name, value):
    with real_worker(app), patch(name, return_value=value):
        story = timeline(tasks.again.delay(2, 60))
    assert (story.delays, story.attempts) == ([60, 60], 3)


def test_an_expiry_that_is_given_as_a_date_follows_the_clock():
    with real_worker(app):
        tasks.again.delay(1, HOUR / 2).get(timeout=30)
        tasks.keys.set("a", 1, exat=int(time.time()) + 100)
        tasks.keys.pipeline().set("b", 1).pexpireat("b", int(time.time() + 100) * 1000).execute()
        assert tasks.lives("a", "b") == pytest.approx([100, 100], abs=30)


def test_among_many_keys_each_expires_on_time():
    with real_worker(app):
        many = tasks.keys.pipeline()
        for number in range(2 * MANY_KEYS):
            many.set(number, 1, ex=100_000)
        many.execute()
        tasks.again.delay(4, 200).get(timeout=30)
        tasks.keys.set("new", 1, ex=500)
        tasks.keys.set(0, "renewed", ex=700)
        looks = [tasks.lives.apply_async(["new", 0, 1], countdown=s) for s in (300, 600, 1500)]
        first, second, third = (look.get(timeout=30) for look in looks)
    gone = -2
    assert first[:2] == pytest.approx([200, 400], abs=30)
    assert (second[0], second[1]) == (gone, pytest.approx(100, abs=30))
    assert third == [gone, gone, pytest.approx(100_000 - 2300, rel=0.01)]


def test_a_rate_limit_is_skipped_with_more_tasks_than_the_worker_prefetches():
    with real_worker(app):
        times = [each.get(timeout=30) for each in [tasks.limited.delay() for _ in range(8)]]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert gaps == pytest.approx([60] * 7, abs=15)


@pytest.mark.skipif(celery.VERSION < (5, 6), reason="the setting is new in 5.6")
def test_a_prefetch_that_is_full_of_countdowns_is_skipped():
    with setting(worker_eta_task_limit=4), real_worker(app):
        story = timeline(*(tasks.total.apply_async([[n]], countdown=60 + n) for n in range(6)))
    assert (story.attempts, story.problems) == (6, [])


def test_a_held_message_is_listed_as_scheduled_until_it_runs():
    def scheduled():
        return app.control.inspect(timeout=20, limit=1).scheduled()["celery@lab"]

    with real_worker(app):
        later = tasks.total.apply_async([[1]], countdown=600)
        tasks.total.delay([2]).get(timeout=30)
        assert [each["request"]["id"] for each in scheduled()] == [later.id]
        later.get(timeout=30)
        assert scheduled() == []


@pytest.fixture
def polled(tmp_path):
    """A backend on which a chord has to poll its header."""
    with setting(result_backend=f"db+sqlite:///{tmp_path}/results.sqlite"), real_worker(app):
        yield


def test_a_chords_polls_are_passed_over_even_beyond_the_visibility_timeout(polled):
    result = chord([tasks.again.s(3, HOUR / 2), tasks.again.s(0, 0)], tasks.total.s()).delay()
    story = timeline(result)
    assert (result.get(timeout=30), story.problems, story.attempts) == (3, [], 6)
    assert len(story.trace.attempts) < 30


def test_a_chord_that_can_never_finish_ends_the_wait(polled):
    result = chord([tasks.ignored.s(), tasks.again.s(0, 0)], tasks.total.s()).delay()
    with pytest.raises(LabError, match="would wait for ever"):
        result.get()
    assert [sent.task for sent in timeline(result).trace.unfinished] == ["celery.chord_unlock"]


@pytest.mark.parametrize("timeout", [None, HOUR])
@pytest.mark.parametrize("skip_delays", [True, False])
def test_get_does_not_wait_for_a_message_that_the_lab_dropped(monkeypatch, skip_delays, timeout):
    monkeypatch.setattr(limits, "ATTEMPTS_PER_PROJECT_TASK", 3)
    with real_worker(app, skip_delays=skip_delays):
        result = (tasks.again.s(10, 0) | tasks.total.s()).delay()
        with pytest.raises(LabError, match="at its limit of 3 attempts of one task"):
            result.get(timeout=timeout)


@pytest.mark.parametrize("fails", [False, True])
def test_a_batch_settles_once_it_has_run(fails):
    batches = importlib.import_module("celery_batches")  # only `make setup` installs it
    batched = celery.Celery(broker=app.conf.broker_url, set_as_current=False)

    @batched.task(base=batches.Batches, flush_every=2, flush_interval=HOUR, shared=False)
    def count(requests):
        return len(requests) / (not fails)

    with real_worker(batched):
        story = timeline(count.delay(), count.delay())
    assert (story.attempts, len(story.errors), story.problems) == (2, 2 * fails, [])


def test_get_times_out_at_once_for_a_message_that_is_lost():
    with real_worker(app, skip_delays=False) as lab:
        result = tasks.total.apply_async([[1]], exchange="nowhere", routing_key="nothing")
        lab.wait(lambda states: states.settled(None, math.inf))
        with pytest.raises(GetTimeout):
            result.get(timeout=HOUR)
