"""Values, errors, delays, arguments and order are drawn as they were, and nothing is left out."""

import re

import pytest
from cells import ADD, CALL_ADD, rows


def story_of(notebook, body, call="job.delay()", options="", settings=""):
    notebook.run(
        f"%%worker {options}\nimport celery, redis\n"
        f"@app.task(bind=True, {settings})\ndef job(self, *args, **kwargs):\n    {body}"
    )
    return notebook.run(f"timeline({call})")


@pytest.mark.parametrize(
    ("body", "row"),
    [
        ("return [{'b', 'a'}, (1,)]", "returns [{'a', 'b'}, (1,)]"),
        ("return {1}", "FAILURE EncodeError: Object of type set is not JSON serializable: stored"),
        ("raise ConnectionError('x')", "ConnectionError: x"),
        ("raise redis.ConnectionError('x')", "redis.exceptions.ConnectionError: x"),
        ("raise ValueError('a\\nb\\nc')", "ValueError: a (and 2 more lines)"),
        ("raise celery.exceptions.Reject('not mine', requeue=False)", "Reject: not mine"),
        ("return 'x' * 1000", f"returns '{'x' * 199}… (802 more characters)"),
        ("self.retry(countdown=86_400 * 30)", "retry in 2,592,000 s (720 h)"),
        ("self.retry(countdown=12.345)", "retry in 12.345 s"),
        ("[*map(print, range(25))]", "prints 15 more lines: see the worker's log"),
    ],
)
def test_a_row_says_what_it_was(notebook, body, row):
    assert row in rows(story_of(notebook, body))


def test_a_naive_eta_is_read_as_the_worker_reads_it(open_notebook):
    call = "job.apply_async(eta=__import__('datetime').datetime.now())"
    assert re.search(
        r"in 18,000(\.\d)? s \(5 h\)", story_of(open_notebook(TZ="XXX-5"), "pass", call)
    )


def test_a_delay_that_a_receiver_changed_is_the_one_shown(notebook):
    notebook.run(
        ADD + "\nfrom celery import signals\n@signals.before_task_publish.connect\n"
        "def hurry(headers, **_):\n    headers['eta'] = None"
    )
    assert rows(notebook.run("timeline(add.apply_async((2, 3), countdown=600))"))[0] == "add(2, 3)"


def test_replace_shows_the_task_that_it_sent(notebook):
    notebook.run(ADD + "\n@app.task(bind=True)\ndef swap(self):\n    self.replace(add.s(4, 5))")
    story = notebook.run("timeline(swap.delay())")
    assert {"add(4, 5) under the same id", "add, attempt 1"} <= set(rows(story))
    assert "problem" not in story


@pytest.mark.parametrize(
    "call",
    [
        "job.apply_async(['s3cret'], argsrepr='(<card>,)')",
        "job.apply_async(kwargs={'card': 's3cret'}, kwargsrepr='<card>')",
    ],
)
def test_hidden_arguments_stay_hidden_in_a_retry_too(notebook, call):
    story_of(notebook, "self.retry(countdown=0, max_retries=1, exc=KeyError())")
    [output] = notebook.outputs(f"timeline({call})")
    assert rows(output.data["text/plain"])[0] == "job(<card>)"
    assert "attempt 2" in output.data["text/plain"]
    assert "s3cret" not in output.data["text/html"]


def test_one_process_runs_and_is_drawn_in_order_of_priority(notebook):
    notebook.run(
        "%%worker --prefetch-multiplier 1 -P solo\nfrom retrylab.crawler import site\n"
        "@app.task(acks_late=True)\ndef job(url):\n    site.get(url)"
    )
    story = notebook.run(
        "site.script('gate', 'hold')\nfirst = job.delay('gate')\nsite.wait_until_held('gate')\n"
        "low, high = job.apply_async(['low'], priority=9), job.apply_async(['high'], priority=0)\n"
        "site.release('gate')\ntimeline(first, low, high)"
    )
    assert "job('low') as #2 with priority 9" in story
    assert story.index("GET high") < story.index("GET low")


def test_what_follows_a_look_at_a_mark_is_drawn_after_that_mark(notebook):
    notebook.run("%%worker\nfrom retrylab.crawler import *\njob = app.task(name='job')(mark_ok)")
    story = notebook.run(
        "a = job.delay('a')\nwhile not status('a'): pass\ntimeline(a, job.delay('b'))"
    )
    assert story.index("marks a as ok") < story.index("job('b') as #2")


def test_a_revoke_is_drawn_before_the_task_is_given_up(notebook):
    story_of(notebook, "pass")
    told = rows(notebook.run("r = job.apply_async(countdown=2)\nr.revoke()\ntimeline(r)"))
    assert told.index("revokes job") < told.index("gives the task up: revoked")


def test_a_message_from_another_process_has_a_timeline(notebook):
    notebook.run(ADD)
    story = notebook.run(
        "import subprocess, sys\n"
        "send = 'import sys, celery; celery.Celery(broker=input()).send_task("
        '"cell.add", (2, 3), task_id="theirs")\'\n'
        "subprocess.run([sys.executable, '-c', send], input=app.backend.url, text=True)\n"
        "app.AsyncResult('theirs').get(timeout=30)\ntimeline('theirs')"
    )
    assert rows(story)[:3] == ["add(2, 3)", "add, attempt 1", "returns 5"]


def test_protocol_1_tells_the_same_story(notebook):
    notebook.run(ADD + "\napp.conf.task_protocol = 1")
    told = rows(notebook.run("timeline(add.delay(2, 3))"))
    assert told == ["add(2, 3)", "add, attempt 1", "returns 5", "SUCCESS 5: stored"]


def test_a_queue_that_the_worker_is_told_to_read_counts(notebook):
    notebook.run(ADD)
    assert "which no worker reads" in notebook.run("timeline(add.apply_async((1, 1), queue='q'))")
    notebook.run("while not app.control.add_consumer('q', reply=True, limit=1): pass")
    assert "SUCCESS 4" in notebook.run("timeline(add.apply_async((2, 2), queue='q'))")


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("raise celery.exceptions.Retry()", "job raised Retry, but no message was sent"),
        ("self.retry(countdown=60, throw=False)", "job sent a retry, and then returned None"),
    ],
)
def test_a_problem_gets_a_sentence(notebook, body, problem):
    assert re.search(f"^problem: .*{problem}", story_of(notebook, body), re.MULTILINE)


def test_a_retry_is_followed_past_the_limit_on_steps(notebook):
    body = "[redis_client.ping() for _ in range(520)]\n    try: self.retry()\n    except: pass"
    assert "caught at line 7: except: pass" in story_of(notebook, body)


def test_a_summary_puts_failures_first_and_counts_the_rest(notebook):
    notebook.run(
        "%%worker\ndef make(n):\n    def step():\n        1 / (8 - n)\n"
        "    return app.task(name=f'step{n}')(step)\n"
        "steps = [*map(make, range(9))]"
    )
    story = notebook.run("timeline([step.delay() for step in steps])")
    [says] = re.findall("backend says: +(.*)", story)
    assert says.startswith("step8: FAILURE ZeroDivisionError")
    assert says.endswith("and 3 more SUCCESS")


def test_a_fan_out_of_2000_runs_whole(notebook):
    notebook.run(
        "%%worker\n@app.task\ndef leaf(n):\n    return 1 / (n - 1234)\n"
        "@app.task\ndef fan():\n    for n in range(2000):\n        leaf.delay(n)"
    )
    story = notebook.run("print(repr(timeline(fan.delay(), wait=110))[-400:])")
    assert "attempts:         2001" in story
    assert re.search(r"says: +leaf #1235: FAILURE .* leaf: SUCCESS \(1,999\)", story)


def test_a_task_that_a_new_cell_cuts_off_says_so(notebook):
    notebook.run(
        "%%worker\nfrom retrylab.crawler import site\n@app.task\ndef job(url): site.get(url)"
    )
    notebook.run("site.script('u', 'hold')\nr = job.delay('u')\nsite.wait_until_held('u')")
    notebook.run(ADD)
    assert "was stopped when the worker was replaced" in notebook.run("timeline(r)")


def test_a_full_redis_is_named_and_emptying_it_recovers(open_notebook):
    notebook = open_notebook()
    body = "[redis_client.setrange(n, 2**20 - 99, 'x') for n in range(400)]"
    story = story_of(notebook, body)
    assert "OutOfMemoryError" in story
    assert "cut short:        The lab's Redis is full" in story
    assert "Redis is full" in notebook.error("job.delay()")
    notebook.run("redis_client.flushdb()")
    notebook.run(ADD)
    assert notebook.run(CALL_ADD) == "5"


def test_a_chord_on_a_backend_that_polls_is_waited_for(notebook):
    notebook.run(
        ADD + "\napp.conf.result_backend = 'db+sqlite:///chord.db'\n"
        "@app.task\ndef total(parts):\n    return sum(parts)"
    )
    notebook.run("from celery import chord\nr = chord([add.s(1, 1), add.s(2, 2)], total.s())()")
    told = rows(notebook.run("timeline(r)"))
    assert "chord_unlock, attempt 1" in told
    assert told.index("SUCCESS 4: stored") < told.index("total([2, 4])")
    assert told[-1] == "SUCCESS 6: stored"


@pytest.mark.parametrize(
    ("send", "fate"),
    [
        (
            "add.apply_async((1, 2), exchange='t', routing_key='typo')",
            "is lost: its exchange has no",
        ),
        ("Celery(broker='redis:///7', set_as_current=False).send_task('add')", "to another broker"),
        ("add.apply_async((1, 2), queue='a', routing_key='x.y')", "SUCCESS 3: stored"),
    ],
)
def test_a_message_that_no_worker_will_get_says_why(notebook, send, fate):
    notebook.run(
        ADD + "\nfrom celery import Celery\nfrom kombu import Exchange, Queue\n"
        "app.conf.task_queues = [Queue('celery'), Queue('a', Exchange('t', 'topic'), 'x.#')]"
    )
    story = notebook.run(f"timeline({send})")
    assert fate in story
    assert "cut short" not in story


def test_an_eager_task_inside_a_task_is_named(notebook):
    notebook.run(
        "%%worker\n@app.task\ndef inner():\n    print('hi')\n"
        "@app.task\ndef job():\n    inner.apply()"
    )
    told = rows(notebook.run("timeline(job.delay())"))
    assert told[2:4] == ["calls inner eagerly, with no message", "in inner: prints: hi"]
    assert "ran eagerly, in the notebook" in notebook.run("timeline(inner.apply())")


def test_a_message_is_taken_before_a_receiver_hears_of_it(notebook):
    notebook.run(
        ADD + "\nfrom celery import signals\n"
        "@signals.task_received.connect\ndef note(**_):\n    print('here')"
    )
    told = rows(notebook.run("timeline(add.delay(2, 3))"))
    assert told[1:3] == ["takes attempt 1", "in note (task_received): prints: here"]


def test_a_result_that_the_caller_cannot_see_is_a_problem(notebook):
    notebook.run(ADD + "\napp.conf.result_backend = 'cache+memory://'")
    assert "or the caller reads elsewhere" in notebook.run("timeline(add.delay(2, 3))")


def test_a_task_that_was_never_sent_has_no_replay_and_says_why(notebook):
    assert notebook.error("timeline('nothing').replay()").startswith("No task with the id nothing")


REJECTS_LATE = """\
%%worker --skip-delays --concurrency 2
from celery.exceptions import Reject
from retrylab.crawler import site

app.conf.broker_transport_options = {"visibility_timeout": 60}

@app.task(acks_late=True)
def job(url):
    site.get(url)
    if redis_client.incr("endings") == 2:
        raise Reject(requeue=True)

@app.task
def tick():
    pass
"""


def test_requeueing_a_message_that_its_copy_has_acknowledged_queues_nothing(notebook):
    notebook.run(REJECTS_LATE)
    notebook.run("site.script('u', 'hold', 'ok'); r = job.delay('u'); site.wait_until_held('u')")
    notebook.run("timeline(tick.apply_async(countdown=300)); site.release('u')")
    assert rows(notebook.run("timeline(r)"))[-1] == "puts the same message back"
    # A requeued message would be ahead of this one.
    notebook.run("timeline(tick.delay())")
    assert notebook.run("timeline(r).attempts, timeline(r).trace.unfinished") == "(2, {})"
