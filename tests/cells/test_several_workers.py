"""Workers that join, are signalled and leave, on Redis."""

import celery
import pytest
from _jupyter import wait_for
from cells import rows

OLD = """\
%%worker --skip-delays --hostname old
from retrylab.crawler import SiteDown, site

@app.task
def early(url):
    return site.get(url).url

@app.task(acks_late=True)
def late(url):
    return site.get(url).url

@app.task(bind=True)
def retrying(self, url, wait):
    try:
        return site.get(url).url
    except SiteDown as err:
        raise self.retry(exc=err, countdown=wait)
"""
HOLD = "site.script('a', 'hold', 'ok'); result = {}.delay('a'); site.wait_until_held('a')\n"
SUCCEED = "workers.wait_until_gone(); workers.start('new'); timeline(result)"


@pytest.fixture
def lab(notebook):
    notebook.run("from retrylab import crash_test, workers")
    notebook.run(OLD)
    return notebook


def test_a_warm_shutdown_finishes_its_task_and_gives_back_what_it_held(lab):
    story = lab.run(
        HOLD.format("early")
        + "result = [result, early.delay('b')]; workers.wait_until_taken(result)\n"
        + f"workers.signal('SIGTERM'); site.release('a'); {SUCCEED}"
    )
    assert rows(story)[4:] == [
        "takes early #2, attempt 1, to run in its turn",
        "SIGTERM to old",
        "warm shutdown: old starts no more tasks, and waits for those that are running",
        "lets a answer",
        "early #1, attempt 1 gets its page",
        "returns 'a'",
        "SUCCESS 'a': stored",
        "puts early #2, attempt 1 back, as it stops",
        "old exits",
        "new starts",
        "early #2, attempt 1 again (delivery 2)",
        "GET b: 200",
        "returns 'b'",
        "SUCCESS 'b': stored",
    ]
    assert "queue -> new" in story
    assert "problem" not in story


@pytest.mark.parametrize("signal", ["SIGQUIT", "SIGKILL"])
def test_a_task_that_was_acknowledged_is_lost_and_one_that_was_not_runs_again(lab, signal):
    lost = lab.run(HOLD.format("early") + f"workers.signal({signal!r}); {SUCCEED}")
    assert "early was stopped with its worker, and no message is left to run it again." in lost
    assert "attempts:         1" in lost
    again = lab.run(
        "workers.reset()\n" + HOLD.format("late") + f"workers.signal({signal!r}); {SUCCEED}"
    )
    assert "attempts:         2" in again
    assert "backend says:     SUCCESS 'a'" in again
    assert "problem" not in again
    assert ("the lab skips the wait for the visibility timeout" in again) == (signal == "SIGKILL")


def test_without_skipping_a_killed_workers_message_is_shown_as_waiting(lab):
    lab.run(OLD.replace("--skip-delays", ""))
    story = lab.run(HOLD.format("late") + f"workers.signal('SIGKILL'); {SUCCEED}")
    assert rows(story)[-1].endswith("until a worker finds its visibility timeout over")
    assert "cut short" not in story


def test_a_soft_shutdown_is_told_apart_from_the_cold_one_that_ends_it(lab):
    lab.run(OLD + "app.conf.worker_soft_shutdown_timeout = 0.2")
    story = rows(lab.run(HOLD.format("early") + f"workers.signal('SIGQUIT'); {SUCCEED}"))
    assert [row for row in story if "shutdown" in row] == [
        "soft shutdown: old gives running tasks 0.2 s to end",
        "cold shutdown: old waits for no task",
    ]


def test_two_workers_skip_as_one_so_that_delays_keep_their_order(lab):
    lab.run(OLD + "app.conf.task_create_missing_queues = True")
    ran = lab.run(
        "workers.start('new', options='-Q other')\n"
        "for queue, wait in [('celery', 50), ('other', 100), ('celery', 150), ('other', 200)]:\n"
        "    early.apply_async([str(wait)], countdown=wait, queue=queue)\n"
        "trace = timeline().trace\n"
        "by_clock = sorted(trace.attempts, key=lambda attempt: attempt.ending.at)\n"
        "[(a.worker, a.message.delay) for a in by_clock], 190 < trace.skipped_seconds <= 200"
    )
    assert ran == "([('old', 50), ('new', 100), ('old', 150), ('new', 200)], True)"


def test_an_old_message_waits_for_new_code_and_the_cell_that_joins_can_be_run_again(lab):
    waiting = lab.run("workers.stop(); result = early.delay('a'); timeline(result)")
    assert rows(waiting)[-1] == "early, attempt 1 is on the queue 'celery', which no worker reads"
    for _ in range(2):
        lab.run("%%worker --join --hostname new\n@app.task\ndef early(url):\n    return 'new code'")
        assert "SUCCESS 'new code'" in lab.run("timeline(result)")
    assert lab.run("workers.running()") == "['new']"
    assert "NotRegistered" in lab.run("timeline(late.delay('a'))")


def test_a_story_leaves_out_what_happened_to_workers_before_and_after_it(lab):
    lab.run("workers.start('new'); workers.stop('old'); result = early.delay('a')")
    before = lab.run("timeline(result)")
    assert len(rows(before)) == 5
    assert rows(lab.run("workers.signal('SIGKILL'); timeline(result)")) == rows(before)


def test_a_successor_that_cannot_start_says_why_and_harms_nothing(lab):
    assert "ZeroDivisionError" in lab.error("workers.start('new', code='1 / 0')")
    assert "--no-such" in lab.error("workers.start('old', options='--no-such')")
    assert lab.run("workers.running(), early.delay('a').get(timeout=30)") == "(['old'], 'a')"
    assert lab.run("workers.start('new'); workers.running()") == "['old', 'new']"


@pytest.mark.parametrize(
    ("cell", "error"),
    [
        ("workers.signal('SIGHUP')", "SIGTERM, SIGINT, SIGQUIT, SIGKILL, not 'SIGHUP'"),
        ("workers.stop('nobody')", "No worker named 'nobody' is running: choose from old"),
        ("workers.start('two'); workers.stop()", "Say which worker: choose from old, two"),
        ("workers.start('a b')", "A worker's name is up to 20 letters"),
        ("workers.wait_until_gone()", "No worker is shutting down"),
        ("[workers.start(name) for name in 'abcd']", "at most 4 workers"),
        ("%%worker --join\npass", "A worker that joins needs a name"),
        ("workers.start('two'); crash_test(lambda: 1, 'kill')", "the first worker, alone"),
        (HOLD.format("early") + "workers.stop()", "whose request is on hold"),
    ],
)
def test_a_mistake_is_named(lab, cell, error):
    assert error in lab.error(cell)


def test_no_time_is_skipped_for_a_message_that_was_due_before_the_machine_started(lab):
    lab.run(
        HOLD.format("early")
        + "from datetime import UTC, datetime\n"
        + "overdue = early.apply_async(['b'], eta=datetime(2001, 1, 1, tzinfo=UTC))\n"
        + "workers.wait_until_taken(overdue)"
    )
    assert "TimeoutError" in lab.error("overdue.get(timeout=1)")
    ran = "site.release('a'); story = timeline(); story.attempts, story.trace.skipped_seconds"
    assert lab.run(ran) == "(2, 0)"


def test_an_experiment_can_keep_one_tasks_story(lab):
    kept = lab.run(
        "from retrylab.grading.experiments import Experiment, run_experiments\n"
        "code = '@app.task\\ndef echo(word):\\n    return word'\n"
        "caller = 'echo.delay(1); second = echo.delay(2)'\n"
        "[run] = run_experiments([Experiment(code, caller, about='second')])\n"
        "len(run.trace.attempts), str(run.trace.result)"
    )
    assert kept == "(1, 'SUCCESS 2')"


@pytest.mark.skipif(celery.VERSION < (5, 5), reason="Its cold shutdown cancels nothing")
def test_an_attempt_that_is_cancelled_and_put_back_is_no_failure(lab):
    story = lab.run(
        HOLD.format("late") + "workers.signal('SIGQUIT'); workers.wait_until_gone()\n"
        "timeline(result)"
    )
    assert "puts late, attempt 1 back, as it stops" in story
    assert "backend says:     PENDING" in story
    assert "FAILURE" not in story


def test_an_attempt_that_puts_its_own_message_back_is_no_failure(lab):
    lab.run(
        OLD + "from celery.exceptions import Reject\n@app.task(acks_late=True)\n"
        "def unwilling(url):\n    site.get(url)\n    raise Reject(requeue=True)"
    )
    story = lab.run(
        HOLD.format("unwilling") + "workers.signal('SIGTERM'); site.release('a')\n"
        "workers.wait_until_gone(); timeline(result)"
    )
    assert "Reject reaches the worker" in story
    assert "backend says:     PENDING" in story
    assert "FAILURE" not in story


def test_a_task_that_had_ended_when_it_was_cancelled_is_not_called_lost(lab):
    """As after a soft shutdown, during which the main process hears of no task's end."""
    hook = "lambda **_: site.get('afterwards'), weak=False"
    lab.run(OLD + f"from celery.signals import task_postrun\ntask_postrun.connect({hook})")
    story = lab.run(
        "site.script('afterwards', 'hold'); result = early.delay('a')\n"
        f"site.wait_until_held('afterwards'); workers.signal('SIGQUIT'); {SUCCEED}"
    )
    assert "RETRY: dropped" in story
    assert "backend says:     SUCCESS 'a'" in story
    assert "problem" not in story
    assert lab.run("timeline(result).trace.unfinished") == "{}"


@pytest.mark.skipif(celery.VERSION < (5, 5), reason="Its cold shutdown cancels nothing")
def test_a_thread_that_cannot_be_cancelled_is_not_drawn_as_stopped(lab):
    lab.run(OLD.replace("--skip-delays", "--pool threads"))
    lab.run(HOLD.format("early") + "workers.signal('SIGQUIT')")
    tried = "tries to cancel the task, which its pool cannot do"
    wait_for(lambda: tried in lab.run("timeline(result, wait=0)"))
    story = lab.run("site.release('a'); workers.wait_until_gone(); timeline(result)")
    assert "backend says:     SUCCESS 'a'" in story
    assert "problem" not in story


def test_a_get_that_nothing_could_end_is_refused(lab):
    lab.run("site.script('a', 'ok'); done = early.delay('a'); timeline(done); workers.stop()")
    assert lab.error("early.delay('a').get()").startswith("No worker is running, so get() would")
    assert lab.run("done.get()") == "'a'"


@pytest.mark.skipif(celery.VERSION < (5, 6), reason="Only the holder of the message writes")
def test_each_worker_that_stores_a_revoke_is_named(lab):
    # One at a time, with nothing stored: a worker that finds REVOKED there need not write it.
    story = lab.run(
        "workers.start('new'); result = early.apply_async(['a'], countdown=60)\n"
        "workers.wait_until_taken(result)\n"
        "for name in ('old', 'new'):\n"
        "    result.forget()\n"
        "    app.control.revoke(result.id, [f'celery@{name}'], reply=True, timeout=30)\n"
        "timeline(result)"
    )
    assert "old -> backend" in story
    assert "new -> backend" in story


def test_a_skip_that_is_longer_than_the_countdown_names_the_rate_limit(lab):
    lab.run(OLD + "retrying.rate_limit = '1/m'")
    story = lab.run("site.script('a', 'down', 'ok'); timeline(retrying.delay('a', 20))")
    assert "the lab skips the 20 s wait and the rate limit of attempt 2" in story


def test_a_tree_of_one_attempt_says_so(lab):
    tree = lab.run("site.script('a', 'ok'); timeline(early.delay('a')).tree()")
    assert tree.startswith("1 attempt under 1 task id")
