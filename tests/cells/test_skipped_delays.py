"""A skipped delay is drawn as skipped, and changes nothing else about a story."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from cells import rows

from retrylab.draw.timeline import Timeline
from retrylab.grading.experiments import Experiment, run_experiments

TASKS = """\
@app.task
def say(word):
    return word

@app.task(bind=True)
def again(self, *delays):
    if self.request.retries < len(delays):
        raise self.retry(countdown=delays[self.request.retries])
    return "done"

@app.task
def hand_over():
    say.apply_async(["later"], countdown=3)
    return "now"

@app.task
def alive():
    return [key for key in ("short", "long") if redis_client.exists(key)]

@app.task(rate_limit="20/m")
def limited():
    return "done"
"""
# kombu's default is a scan every 100 s. These make it every second.
VISIBILITY = """\
app.conf.broker_transport_options = {
    "visibility_timeout": %d, "unacked_restore_interval": 0.5, "unacked_restore_throttle": 2
}
"""

# Whatever happens is at least two seconds from the time that would change it.
STORIES = {
    "order": (
        "",
        "again.delay(2, 4)\nsay.apply_async(['late'], countdown=9)\n"
        "say.apply_async(['between'], countdown=4)",
        ["returns 'between'", "returns 'done'", "returns 'late'"],
    ),
    "key expiry": (
        "",
        "redis_client.set('short', 1, ex=2)\nredis_client.set('long', 1, ex=8)\n"
        "alive.apply_async(countdown=5)\nalive.apply_async(countdown=11)",
        ["returns ['long']", "returns []"],
    ),
    "result expiry": (
        "app.conf.result_expires = 3\n",
        "first = say.delay('old')\nsettle()\n"
        "say.apply_async(['new'], countdown=6).get(timeout=30)\n"
        "print(app.AsyncResult(first.id).state)",
        ["returns 'old'", "returns 'new'", "PENDING"],
    ),
    "expires": (
        "",
        "say.apply_async(['stale'], countdown=4, expires=2)\n"
        "say.apply_async(['fresh'], countdown=7, expires=10)",
        ["say #1: gives the task up: expired", "returns 'fresh'"],
    ),
    "expires, carried through retries": (
        "",
        "again.apply_async([3, 3, 4], expires=8)",
        ["again, attempt 3", "gives the task up: expired"],
    ),
    "revoke": (
        "",
        "result = say.apply_async(['no'], countdown=3)\nsay.delay('first').get(timeout=30)\n"
        "result.revoke()",
        ["say #1: gives the task up: revoked"],
    ),
    "a get() that ends while the worker takes another message": (
        "",
        "hand_over.delay().get(timeout=30)",
        ["hand_over: get() returned 'now'", "takes say, attempt 1, and holds it"],
    ),
    "past the visibility timeout": (
        VISIBILITY % 10,  # put back once, between 10 and 11 s, whenever the scans began
        "say.apply_async(['twice'], countdown=16)",
        ["visibility timeout: the message is put back", "returns 'twice'", "returns 'twice'"],
    ),
    "within the visibility timeout": (
        VISIBILITY % 20,
        "say.apply_async(['once'], countdown=9)",
        ["returns 'once'"],
    ),
    "rate limit": ("", "for _ in range(3):\n    limited.delay()", ["returns 'done'"] * 3),
}


def story_of(run):
    assert (run.error, run.trace.problem) == (None, None)
    text = re.sub(r"time skipped:.*\n?", "", repr(Timeline(run.trace))).strip()
    told = [row for row in rows(text) if not row.startswith("the lab skips")]
    return [*told, *run.printed.split(), text.rpartition("\n\n")[2]]


@pytest.fixture(scope="module")
def waited():
    """All at once, since they spend their time waiting."""
    experiments = [
        Experiment(settings + TASKS, caller, seconds=60, awaited_delay=60)
        for settings, caller, _ in STORIES.values()
    ]
    with ThreadPoolExecutor(len(experiments)) as threads:
        runs = threads.map(lambda experiment: run_experiments([experiment])[0], experiments)
        return dict(zip(STORIES, runs, strict=True))


@pytest.mark.parametrize("name", STORIES)
def test_a_skipped_run_tells_the_story_of_a_waited_one(name, waited):
    settings, caller, expected = STORIES[name]
    [skipped] = run_experiments([Experiment(settings + TASKS, caller, "--skip-delays")])
    assert story_of(skipped) == story_of(waited[name])
    assert [row for row in story_of(skipped) if row in expected] == expected
    assert skipped.trace.skipped_seconds > 1
    assert waited[name].trace.skipped_seconds == 0


@pytest.mark.parametrize("pool", ["prefork", "solo", "threads", "gevent"])
def test_a_backoff_of_minutes_runs_to_its_end_on_any_pool(notebook, pool):
    notebook.run(f"%%worker --skip-delays --pool {pool}\n{TASKS}")
    story = notebook.run("timeline(again.delay(30, 120, 480))")
    assert [row for row in rows(story) if "skips" in row] == [
        "the lab skips the 30 s wait of attempt 2",
        "the lab skips the 120 s wait of attempt 3",
        "the lab skips the 480 s wait of attempt 4",
    ]
    assert "backend says:     SUCCESS 'done'" in story


def test_on_gevent_no_second_skip_overtakes_the_retry_that_the_first_released():
    # The retry starts while the worker decides on the next skip, and is not yet acknowledged.
    caller = "again.delay(30).get(timeout=30)"
    experiments = [Experiment(TASKS, caller, "--skip-delays --pool gevent")] * 12
    assert [run for run in run_experiments(experiments) if run.trace.skipped_seconds > 31] == []


SLOW_RECEIPT = """
import time
from retrylab.record.recorder import current_recorder
from retrylab.servers.sink import StreamSink
from retrylab.trace.events import WORKER, Received

def write_slowly(sink, scope, events, write=StreamSink.write):
    if isinstance(events[0], Received):
        time.sleep(1.5)  # longer than gevent's timer takes to look
    write(sink, scope, events)

if current_recorder().strand == WORKER:  # the test's own process runs this code too
    StreamSink.write = write_slowly
"""


@pytest.mark.parametrize("pool", ["gevent", "threads"])
def test_a_message_that_is_due_at_once_does_not_start_before_its_receipt(pool):
    caller = "say.apply_async(['x'], countdown=0.01).get(timeout=30)"
    [run] = run_experiments([Experiment(SLOW_RECEIPT + TASKS, caller, f"--pool {pool}")])
    kinds = [type(event).__name__ for event in run.trace.events]
    assert kinds.index("Received") < kinds.index("Started")


def test_two_hours_on_redis_meet_the_default_visibility_timeout(notebook):
    notebook.run(f"%%worker --skip-delays\n{TASKS}")
    story = notebook.run("timeline(say.apply_async(['x'], countdown=7000))")
    assert rows(story).count("returns 'x'") == 2


def test_each_message_that_one_skip_serves_is_drawn_as_skipped(notebook):
    notebook.run(f"%%worker --skip-delays\n{TASKS}")
    story = notebook.run("[say.apply_async([n], countdown=60) for n in range(3)]\ntimeline()")
    assert sum("the lab skips the 60 s wait" in row for row in rows(story)) == 3


def test_without_the_option_a_long_wait_is_really_waited(notebook):
    notebook.run(f"%%worker\n{TASKS}")
    story = notebook.run("timeline(say.apply_async(['x'], countdown=10.5), wait=90)")
    assert re.search(r"^\+1\d\.\d+ s .*returns 'x'", story, re.MULTILINE)
    assert "skip" not in story


def test_a_misspelt_option_is_named(notebook):
    assert "--skip-delays" in notebook.error(f"%%worker --skip-delay\n{TASKS}")


def test_a_cells_own_keys_age_under_real_worker_too(notebook):
    notebook.run(f"%%worker\n{TASKS}")
    block = """\
from retrylab import real_worker
redis_client.set("long", "the notebook's")
with real_worker(app):
    redis_client.set("short", 1, ex=100)
    print(alive.delay().get(timeout=20), alive.apply_async(countdown=200).get(timeout=20))
print(alive.delay().get(timeout=20))
"""
    assert notebook.run(block) == "['short'] []\n['long']"


DEADLINE = """\
import time

@app.task(bind=True, max_retries=None)
def poll_until(self, deadline):
    if time.time() < deadline:
        raise self.retry(countdown=60)
    return self.request.retries + 1
"""
FIVE_MINUTES = "poll_until.delay(time.time() + 299).get(timeout=30)"


@pytest.mark.parametrize("pool", ["prefork", "gevent"])
def test_a_five_minute_deadline_takes_six_attempts(notebook, pool):
    notebook.run(f"%%worker --skip-delays --pool {pool}\n{DEADLINE}")
    assert notebook.run(f"{FIVE_MINUTES}, {FIVE_MINUTES}") == "(6, 6)"


def test_a_worker_that_joins_later_has_the_same_clock(notebook):
    notebook.run(f"%%worker --skip-delays\n{DEADLINE}")
    notebook.run(f"from retrylab import workers\n{FIVE_MINUTES}\nworkers.start('new')")
    sent = "[poll_until.delay(time.time() + 299) for _ in range(4)]"
    assert notebook.run(f"[each.get(timeout=60) for each in {sent}]") == "[6, 6, 6, 6]"


def test_the_notebooks_clock_moves_until_a_worker_that_does_not_skip(notebook):
    def seconds_ahead():
        return float(notebook.run("time.time()")) - time.time()

    notebook.run(f"%%worker\n{DEADLINE}")
    notebook.run(f"%%worker --skip-delays\n{DEADLINE}")
    notebook.run(FIVE_MINUTES)
    assert seconds_ahead() == pytest.approx(300, abs=40)
    reply = notebook.client.execute_interactive("pass", timeout=60)
    started = datetime.fromisoformat(str(reply["metadata"]["started"]))
    for date in (reply["header"]["date"], started):
        assert date.timestamp() == pytest.approx(time.time(), abs=40)
    notebook.run(f"%%worker\n{DEADLINE}")
    assert seconds_ahead() == pytest.approx(0, abs=40)


def test_a_message_that_waits_for_its_rate_limit_is_shown_in_the_worker(notebook):
    notebook.run("%%worker\n@app.task(rate_limit='1/h')\ndef mail(): pass\n" + TASKS)
    notebook.run("mail.delay(); held = mail.delay(); say.delay('x').get(timeout=30)")
    assert "is held by the worker, for its rate limit" in notebook.run("timeline(held, wait=0)")


def test_a_held_message_that_redis_has_lost_is_not_waited_for(notebook):
    notebook.run(f"%%worker\n{TASKS}")
    lose = """\
from retrylab import workers
held = say.apply_async(["x"], countdown=600)
say.delay("x").get(timeout=30)
redis_client.delete("unacked", "unacked_index")
workers.disconnect()
timeline(held)
"""
    assert "is on no queue that a worker reads" in notebook.run(lose)
    assert "would wait for ever" in notebook.error("held.get()")


def test_get_does_not_wait_for_a_message_that_a_reset_discarded(notebook):
    notebook.run(f"%%worker\n{TASKS}")
    reset = "from retrylab import workers\nheld = say.apply_async(['x'], countdown=600)\n"
    error = notebook.error(f"{reset}workers.reset()\nheld.get(timeout=600)")
    assert "the lab discarded its message" in error
