"""`real_worker` in this very process, as a project's tests use it."""

import os
import re
import threading
import time
from unittest.mock import Mock, call, patch

import psutil
import pytest
import shop
from billiard.exceptions import TimeLimitExceeded, WorkerLostError
from celery import Celery, chain, chord
from freezegun import freeze_time

from retrylab import crash_test, limits, real_worker, timeline
from retrylab.errors import LabError

POOLS = [{}, {"concurrency": 3}, {"pool": "prefork"}, {"pool": "prefork", "concurrency": 2}]


@pytest.mark.parametrize("options", POOLS, ids=str)
def test_a_production_backoff_runs_to_its_end(options):
    with real_worker(shop.app, **options):
        result = shop.charge.delay(7)
        with pytest.raises(ConnectionError):
            result.get(timeout=20)
        story = timeline(result)
    assert (story.attempts, story.delays, story.problems) == (6, [60, 120, 240, 480, 960], [])
    assert repr(story).count("the lab skips the") == 5
    assert story.trace.skipped_seconds == pytest.approx(1860, abs=20)


def test_a_task_sees_what_the_test_patched_and_the_test_counts_the_calls(monkeypatch):
    with real_worker(shop.app):
        monkeypatch.setattr(shop, "gateway", Mock(side_effect=[ConnectionError, "paid"]))
        assert shop.charge.delay(7).get(timeout=20) == "paid"
    assert shop.gateway.call_count == 2


def test_get_skips_no_further_than_its_result_and_polling_skips_nothing():
    with real_worker(shop.app):
        result = shop.swallow.delay()
        assert result.get(timeout=20) == "gave up"
        assert result.state == "SUCCESS"
        assert timeline(result, wait=0).attempts == 1
        story = timeline(result)
    assert story.attempts == 2
    assert "it stopped at shop.py:" in story.problems[0]


def test_without_skipping_a_long_delay_is_left_scheduled():
    with real_worker(shop.app, skip_delays=False):
        story = timeline(shop.charge.delay(7))
    assert (story.attempts, story.delays) == (1, [60])
    assert "attempt 2 is scheduled, 60 s after it was sent" in repr(story)


@pytest.mark.parametrize("options", POOLS[::2], ids=str)
def test_every_queue_is_read_however_a_message_gets_there(options):
    with real_worker(shop.app, **options):
        shop.report.delay()
        story = timeline()
    assert story.attempts == 2
    assert "on 'slow'" in repr(story)
    assert "on 'made up'" in repr(story)
    assert "reads 'slow' and 'made up' only if -Q names them" in repr(story)
    assert story.problems == []


@pytest.mark.parametrize("backend", ["redis://localhost:1/1", "db+sqlite:///{}/results"])
def test_a_workflow_is_skipped_through_on_any_backend(backend, tmp_path, monkeypatch):
    monkeypatch.setitem(shop.app.conf, "result_backend", backend.format(tmp_path))
    later = shop.add.s(1, 2).set(countdown=70)
    with real_worker(shop.app):
        assert chain(later.clone(), shop.add.s(4).set(countdown=600))().get(timeout=20) == 7
        result = chord([later.clone(), shop.add.s(3, 4)])(shop.total.s())
        assert result.get(timeout=30) == 10
        story = timeline()
    assert (story.attempts, story.delays, story.problems) == (5, [], [])


def test_a_task_may_not_call_get_as_in_production():
    with real_worker(shop.app), pytest.raises(RuntimeError, match="Never call result"):
        shop.waits.delay().get(timeout=20)


def test_a_base_class_that_calls_super_still_retries():
    with real_worker(shop.app):
        assert timeline(shop.wrapped.delay()).delays == [180]


def test_prefork_kills_and_holds_to_a_time_limit():
    with real_worker(shop.app, pool="prefork"):
        with pytest.raises(TimeLimitExceeded):
            shop.hang.delay().get(timeout=30)
        with pytest.raises(WorkerLostError):
            shop.die.delay().get(timeout=30)
        result = shop.limited.delay()
        child = psutil.Process(result.get(timeout=30))
        assert "note:" not in repr(timeline(result))
    child.wait(timeout=20)


def test_a_pool_that_cannot_enforce_a_limit_says_so_and_that_is_no_problem():
    with real_worker(shop.app):
        result = shop.limited.delay()
        assert result.get(timeout=20) == os.getpid()
        story = timeline(result)
    assert "a time limit of 30 s and a soft time limit of 25 s, which the solo" in repr(story)
    assert story.problems == []


@pytest.mark.parametrize("options", POOLS[:2], ids=str)
def test_a_task_that_never_ends_is_interrupted_and_named(options, monkeypatch):
    monkeypatch.setattr(limits, "LAST_ATTEMPT_SECONDS", 0.2)
    entered = threading.Event()

    def endless(order):
        entered.set()
        while True:
            entered.wait()

    monkeypatch.setattr(shop, "gateway", endless)
    with pytest.raises(LabError, match=r"(?s)still running.*charge\(7\)"):  # noqa: SIM117
        with real_worker(shop.app, **options):
            shop.charge.delay(7)
            entered.wait()
    for thread in threading.enumerate():
        if thread.name == "real_worker":
            thread.join(20)
            assert not thread.is_alive()
    with real_worker(shop.app):
        assert shop.add.delay(1, 2).get(timeout=20) == 3


def test_a_failing_test_carries_the_timeline():
    with pytest.raises(AssertionError) as failure, real_worker(shop.app):
        assert shop.swallow.delay().get(timeout=20) == "done"
    [note] = failure.value.__notes__
    assert "Retry is swallowed" in note


@pytest.mark.filterwarnings("ignore:Results are not stored")
def test_results_and_the_timeline_outlast_the_block_and_eager_mode_is_back():
    with real_worker(shop.app):
        done = shop.add.delay(1, 2)
        timeline(done)
        waiting = shop.add.apply_async((1, 2), countdown=60)
    assert (done.state, done.get(timeout=5), timeline(done).attempts) == ("SUCCESS", 3, 1)
    assert "ended with its block" in timeline(waiting).problems[0]
    assert shop.app.conf.task_always_eager


def test_the_next_block_begins_empty():
    with real_worker(shop.app):
        old = shop.add.apply_async((1, 2), countdown=60)
    with real_worker(shop.app):
        assert timeline().attempts == 0
        with pytest.raises(LabError, match="was sent inside this"):
            timeline(old)


def test_a_task_that_retries_for_ever_is_stopped_and_that_is_a_problem(monkeypatch):
    monkeypatch.setattr(limits, "ATTEMPTS_PER_PROJECT_TASK", 3)
    with real_worker(shop.app):
        [problem] = timeline(shop.charge.delay(7)).problems
    assert "limit of 3 attempts of one task" in problem


@pytest.mark.parametrize("broker", ["amqp://localhost:1//", "memory://", None])
def test_another_broker_runs_on_redis_without_its_visibility_timeout(broker):
    app = Celery("other", broker=broker, backend="rpc://", set_as_current=False)

    @app.task(shared=False)
    def task():
        return "done"

    with real_worker(app):
        result = task.apply_async(countdown=86400)
        assert result.get(timeout=20) == "done"
        story = timeline(result)
    assert story.attempts == 1
    its_own = f"broker is {broker.split(':')[0]}://, but" if broker else "has no broker, so"
    assert f"{its_own} this ran on Redis" in repr(story)


def test_a_saved_timeline_is_one_file_in_which_arguments_stay_text(tmp_path):
    with real_worker(shop.app):
        timeline(shop.add.delay("</title><script>", "é")).save(tmp_path / "story.html")
    page = (tmp_path / "story.html").read_text("utf-8")
    assert "&lt;script&gt;é" in page
    assert "<style>" in page
    assert not any(word in page for word in ("<script", "<link", "src=", "url("))


@pytest.mark.parametrize(
    ("app", "options", "says"),
    [
        (shop.add, {}, "takes the Celery app"),
        (shop.app, {"pool": "gevent"}, "choose from solo, threads, prefork"),
        (shop.app, {"concurrency": 0}, "from 1 to 16, not 0"),
        (shop.app, {"pool": "solo", "concurrency": 2}, "from 1 to 1"),
    ],
)
def test_a_wrong_argument_is_named(app, options, says):
    with pytest.raises(LabError, match=says), real_worker(app, **options):
        pass


def test_a_second_worker_is_refused_and_the_first_goes_on():
    with real_worker(shop.app):
        with pytest.raises(LabError, match="running already"), real_worker(shop.app):
            pass
        assert shop.add.delay(1, 2).get(timeout=20) == 3


def test_a_failure_shows_even_with_no_result_backend(monkeypatch):
    monkeypatch.setitem(shop.app.conf, "result_backend", None)
    with real_worker(shop.app):
        story = timeline(shop.charge.delay(7), shop.add.delay(1, 2))
    assert story.errors == ["ConnectionError: no network"]
    assert "stored nowhere:   charge: FAILURE ConnectionError: no network" in repr(story)


def test_a_backend_in_memory_is_named_as_the_reason_that_prefork_gives_no_result(monkeypatch):
    monkeypatch.setitem(shop.app.conf, "result_backend", "cache+memory://")
    with real_worker(shop.app, pool="prefork"):
        assert "The result backend is in memory" in repr(timeline(shop.add.delay(1, 2)))


def test_a_crash_test_names_the_option_that_it_needs():
    with pytest.raises(LabError, match='pool="prefork", concurrency=2'), real_worker(shop.app):
        crash_test(lambda: shop.add.delay(1, 2).get(timeout=20))


def test_a_crash_test_replaces_a_worker_that_a_run_leaves_busy():
    def leaves_one_waiting():
        shop.add.apply_async((1, 2), countdown=60)
        assert shop.add.delay(1, 2).get(timeout=20) == 3

    with real_worker(shop.app, pool="prefork", skip_delays=False):
        report = crash_test(leaves_one_waiting, ["kill"])
    assert ["the task was lost" in failure.finding for failure in report.failures] == [True]


@pytest.mark.parametrize("tick", [False, True])
def test_a_frozen_clock_changes_no_delay(tick):
    with freeze_time("2020-01-01", tick=tick), real_worker(shop.app):
        story = timeline(shop.charge.delay(7))
    assert (story.delays, story.problems) == ([60, 120, 240, 480, 960], [])
    assert not re.search(r"^\+\d{3}", repr(story), re.MULTILINE)


def test_a_patched_sleep_counts_only_the_tasks_calls(monkeypatch):
    monkeypatch.setattr(shop, "gateway", lambda order: time.sleep(30))
    with patch("time.sleep") as sleep, real_worker(shop.app):
        timeline(shop.charge.apply_async([7], countdown=60))
    assert sleep.mock_calls == [call(30)]


def test_the_timeline_has_the_workers_log_and_the_tests_own_is_as_it_was(caplog):
    with real_worker(shop.app):
        assert "succeeded in" in timeline(shop.add.delay(1, 2)).log
        assert caplog.messages == []
        caplog.set_level("INFO")
        timeline(shop.add.delay(1, 2))
        assert "succeeded in" in caplog.text


def test_a_task_that_raises_keeps_its_own_error():
    with real_worker(shop.app):
        story = timeline(shop.add.delay(1, "a"))
    assert (story.trace.result.value[:9], story.problems) == ("TypeError", [])


def test_a_countdown_of_a_week_on_redis_is_a_problem():
    with real_worker(shop.app):
        [problem] = timeline(shop.add.apply_async((1, 2), countdown=7 * 86400)).problems
    assert re.fullmatch(r"add, .* outlasted the visibility timeout, and ran 16\d times.", problem)


def test_as_the_block_ends_a_running_task_finishes_and_no_other_starts():
    with real_worker(shop.app, pool="prefork"):
        results = [shop.nap.delay(seconds) for seconds in (2, 600)]
        while not timeline(wait=0).attempts:
            pass
    assert [timeline(result, wait=0).attempts for result in results] == [1, 0]
    assert timeline(results[0]).trace.result.state == "SUCCESS"
