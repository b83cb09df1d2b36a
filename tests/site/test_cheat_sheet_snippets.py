"""Each snippet of the cheat sheet, read from the page and run on a real worker."""

import re
import textwrap

import pytest
from cheat_sheet import SHEET, SNIPPETS, URL, case, run, with_options, without
from lessons import ROOT, every
from plain_worker.scene import Scene, play

from retrylab.crawler import story
from retrylab.learner.chapter import EXERCISE
from retrylab.trace import events as ev

PROVED = []


def proves(heading):
    """Hand a test the snippet under this heading."""
    PROVED.append(heading)
    return pytest.mark.parametrize("snippet", [SNIPPETS[heading]], ids=[""])


def swallowing(snippet):
    body = "    return site.get(url).text\n"
    broad = f"    try:\n    {body}    except Exception:\n        return 'gave up'\n"
    return without(snippet, body, broad)


def delays(run):
    return [retry.delay for retry in run.trace.retries]


@proves("Send a task, and read its result")
def test_reading_a_result(snippet):
    send, state, get, rebuild = (line.partition("#")[0].strip() for line in snippet.splitlines())
    held = f"{send}\nsite.wait_until_held(url)\nprint({state})\nsite.release(url)\n"
    fine, failing = run(
        case("", "hold", caller=f"{held}print({get})\nprint({rebuild}.result)"),
        case("", "down", caller=snippet),
    )
    assert fine.printed.splitlines() == ["PENDING", *[f"The page at {URL}"] * 2]
    assert failing.error.startswith("SiteDown")


def test_all_that_pending_can_mean():
    caller = """\
expired = fetch.delay("https://example.com/b")
settle()
redis_client.expire(f"celery-task-meta-{expired.id}", 0)
ignored = fetch.apply_async(["https://example.com/b"], ignore_result=True)
settle()
running = fetch.delay(url)
site.wait_until_held(url)
queued = fetch.delay("https://example.com/b")
for task_id in (expired.id, ignored.id, running.id, queued.id, "wrong"):
    print(app.AsyncResult(task_id).state)
site.release(url)
"""
    [unknown] = run(case("", "hold", caller=caller))
    assert unknown.printed.split() == ["PENDING"] * 5


def test_sending_while_redis_is_down(tmp_path):
    caller = """
        import socket
        from concurrent.futures import ThreadPoolExecutor, wait
        from celery import Celery

        closed = socket.socket()
        closed.bind(("127.0.0.1", 0))  # ours, and nothing listens on it
        down = f"redis://127.0.0.1:{closed.getsockname()[1]}"
        NO_RETRY = {"max_retries": 0}

        def send(backend_options={}, **options):
            web = Celery(broker=down, backend=down)
            web.conf.result_backend_transport_options = backend_options
            web.send_task("fetch", retry=True, retry_policy=NO_RETRY, **options)

        threads = ThreadPoolExecutor()
        blocked = threads.submit(send)
        ignored = threads.submit(send, ignore_result=True)
        bounded = threads.submit(send, {"retry_policy": NO_RETRY})
        print(type(ignored.exception()).__name__, bounded.exception() is not None)
        print("raised" if wait([blocked], timeout=2).done else "blocks", flush=True)
        os._exit(0)  # without waiting out the rest of its 20 s
    """
    [printed] = play([Scene("import os", caller)], tmp_path)
    assert printed.splitlines()[-2:] == ["OperationalError True", "blocks"]


@proves("Store only what is read")
def test_storing_only_what_is_read(snippet):
    read = """\
result = fetch.delay(url)
settle()
print(round(redis_client.ttl(f"celery-task-meta-{result.id}") / 3600))
"""
    ignore = """\
results = [
    (warm_cache.s(url) | echo.s()).delay(),
    (echo.s("https://example.com/b") | warm_cache.s()).delay(),
]
settle()
print(*(result.state for result in results))
"""
    one_option = without(snippet, "store_errors_even_if_ignored=True")
    kept, by_default, with_both, with_one = run(
        case(snippet, caller=read),
        case("", caller=read),
        case(snippet, "down", caller=ignore),
        case(one_option, "down", caller=ignore),
    )
    assert (kept.printed, by_default.printed) == ("6\n", "24\n")
    assert with_both.printed.split() == ["FAILURE", "PENDING"]
    assert with_one.printed.split() == ["PENDING", "PENDING"]


@proves("Call `retry` with `countdown` and `exc`")
def test_the_ways_to_call_retry(snippet):
    task = """\
@app.task(bind=True)
def crawl(self, url):
    try:
        site.get(url)
    except SiteDown as err:
"""
    lines = snippet.splitlines()
    runs = run(*(case(task + textwrap.indent(line, " " * 8), "down") for line in lines))
    for line, one in zip(lines, runs, strict=True):
        first = one.trace.attempts[0]
        if claimed := re.search(r"retries in (\d+) s", line):
            assert delays(one) == [int(claimed[1])] * 3
            assert first.events.index(first.retries_sent[0]) < first.events.index(first.ending)
            assert first.ending.value == "Retry"
            last_error = "SiteDown" if "exc=" in line else "MaxRetriesExceededError"
            assert str(one.trace.result).startswith(f"FAILURE {last_error}")
        else:
            assert first.ending.exception == line.partition("# wrong: ")[2]
            assert delays(one) == []


@proves("Let `Retry` reach the worker")
def test_the_guard(snippet):
    unguarded = without(snippet, "    except TaskPredicate:   # the guard\n        raise\n")
    returning = without(unguarded, "raise               #", "return 'gave up'  #")
    guarded, exhausted, marked_early, swallowed = run(
        case(snippet, "down", "ok"),
        case(snippet, "down"),
        case(unguarded, "down", "ok"),
        case(returning, "down", "ok"),
    )
    assert guarded.trace.result.value == repr(f"The page at {URL}")
    assert story.marks(guarded.trace, URL) == []
    assert str(exhausted.trace.result).startswith("FAILURE SiteDown")
    assert story.marks(exhausted.trace, URL) == ["failed"]
    assert story.marks(marked_early.trace, URL) == ["failed"]
    assert story.answers(marked_early.trace, URL) == ["down", "ok"]
    assert str(swallowed.trace.result) == "SUCCESS 'gave up'"
    assert [write.stored for write in swallowed.trace.of(ev.Wrote)] == [True, False]


@proves("Let Celery retry")
def test_autoretry(snippet):
    jittered, exact, defeated = run(
        case(snippet, "down"),
        case(with_options(snippet, "retry_jitter=False"), "down"),
        case(swallowing(snippet), "down"),
    )
    assert delays(exact) == [60, 120, 240]
    assert all(drawn <= most for drawn, most in zip(delays(jittered), delays(exact), strict=True))
    assert delays(jittered) != delays(exact)  # the same once in 1.8 million runs
    assert str(jittered.trace.result).startswith("FAILURE SiteDown")
    assert delays(defeated) == []


@proves("Mark after the work")
def test_the_dedupe_mark(snippet):
    work, mark = "        save(site.get(url))\n", '        redis_client.sadd("seen", url)\n'
    later = "crawl.delay(url)\nsettle()\nprint(crawl.delay(url).get(timeout=10))"
    at_once = "crawl.delay(url)\ncrawl.delay(url)\nsite.wait_until_held(url, 2)\nsite.release(url)"
    last, first, rivals = run(
        case(snippet, "down", "ok", caller=later),
        case(without(snippet, work + mark, mark + work), "down", "ok"),
        case(snippet, "hold", caller=at_once, options="--concurrency 2"),
    )
    assert (story.answers(last.trace, URL), last.printed) == (["down", "ok"], f"{URL}\n")
    assert (story.answers(first.trace, URL), first.trace.result.state) == (["down"], "SUCCESS")
    assert story.answers(rivals.trace, URL) == ["hold", "hold"]


@proves("Limit the time")
def test_time_limits(snippet):
    # The lab does not skip time limits.
    soft = without(snippet, "soft_time_limit=60", "soft_time_limit=1")
    hard = without(snippet, "soft_time_limit=60, time_limit=90", "time_limit=1")
    through, swallowed, killed, on_gevent = run(
        case(soft, "hang"),
        case(swallowing(soft), "hang"),
        case(with_options(swallowing(hard), "autoretry_for=(Exception,)"), "hang"),
        case(without(soft, "time_limit=90", "time_limit=2"), "hang", options="--pool gevent"),
    )
    assert str(through.trace.result).startswith("FAILURE SoftTimeLimitExceeded")
    assert str(swallowed.trace.result) == "SUCCESS 'gave up'"
    for one in (killed, on_gevent):
        assert str(one.trace.result).startswith("FAILURE TimeLimitExceeded")
        assert delays(one) == []


@proves("Survive a killed process")
def test_a_killed_process(snippet):
    counted, uncounted, *only_one = run(
        case(snippet, "kill"),
        case(without(snippet, "redis_client.incr(key) > 3", "False"), *["kill"] * 6, "ok"),
        case(without(snippet, "acks_late=True,"), "kill", "ok"),
        case(without(snippet, "reject_on_worker_lost=True"), "kill", "ok"),
    )
    assert story.answers(counted.trace, URL) == ["kill"] * 3
    assert str(counted.trace.result) == "FAILURE RuntimeError: delivered too often"
    assert [attempt.message.retries for attempt in uncounted.trace.attempts] == [0] * 7
    for one in only_one:
        assert str(one.trace.result).startswith("FAILURE WorkerLostError")


@proves("Expect a second run")
def test_what_adds_up_to_the_visibility_timeout(snippet):
    # The lab skips no time while a task runs, so the caller ages the message, and then scans.
    caller = """\
for seconds in (2000, 2400):
    site.script(url, "hold", "ok")
    crawl.apply_async([url], countdown=5000)
    site.wait_until_held(url)
    for tag in redis_client.zrange("unacked_index", 0, -1):
        redis_client.zincrby("unacked_index", -seconds, tag)
    with app.connection() as connection:
        connection.default_channel.qos.restore_visible()
    site.release(url)
    settle()
    print(site.requests(url))
"""
    task = "@app.task(acks_late={})\ndef crawl(url):\n    site.get(url)\n"
    late, early = run(*(case(snippet + task.format(on), caller=caller) for on in (True, False)))
    assert (late.printed.split(), early.printed.split()) == (["1", "2"], ["1", "1"])


@proves("Chain, and never wait in a task")
def test_chaining(snippet):
    waits = "@app.task\ndef crawl(url):\n    return fetch.delay(url).get(timeout=10)"
    chained, waiting = run(case("", caller=f"{snippet}print(result.get(timeout=10))"), case(waits))
    assert int(chained.printed) == len(f"The page at {URL}".split())
    assert str(waiting.trace.result).startswith("FAILURE RuntimeError")


ALERT = """
def alert(task_id, text):
    redis_client.sadd("alerts", task_id)
"""
BACKEND_APART = 'app.conf.result_backend = "redis://results:6379/0"\n'
FETCHES = "@app.task\ndef crawl(url):\n    return site.get(url).text\n"
ENDS_IN_AN_OUTAGE = """\
result = crawl.delay(url)
site.wait_until_held(url)
with outage("backend"):
    site.release(url)
settle()
print(app.AsyncResult(result.id).state, redis_client.scard("alerts"))
"""


@proves("Alert on the last failure")
def test_an_alert_for_each_task_that_fails_for_good_or_loses_its_result(snippet):
    retrying = without(FETCHES, "task", "task(autoretry_for=(SiteDown,), time_limit=1)")
    caller = "crawl.delay(url); settle(); print(redis_client.scard('alerts'))"
    sites = [("down", "ok"), ("down",), ("kill",), ("hang",)]
    runs = run(*(case(snippet + ALERT + retrying, *answers, caller=caller) for answers in sites))
    assert [each.printed for each in runs] == ["0\n", "1\n", "1\n", "1\n"]

    one_signal = without(snippet, "@signals.task_internal_error.connect\n")
    codes = (BACKEND_APART + alerts + ALERT + FETCHES for alerts in (snippet, one_signal))
    runs = run(*(case(code, "hold", caller=ENDS_IN_AN_OUTAGE) for code in codes))
    assert [each.printed for each in runs] == ["PENDING 1\n", "PENDING 0\n"]


@proves("Outlast an outage of the backend")
def test_a_task_that_counts_its_runs_and_alerts_keeps_its_result(snippet):
    counts_there = "from redis import Redis\ncounts = Redis('results')\n"
    task = without(SNIPPETS["Survive a killed process"], "redis_client", "counts")
    code = BACKEND_APART + counts_there + task + SNIPPETS["Alert on the last failure"] + ALERT
    unguarded = without(code, "suppress(RedisError)", "suppress()")
    runs = run(
        *(
            case(each, "hold", caller=ENDS_IN_AN_OUTAGE)
            for each in (code + snippet, code, unguarded + snippet)
        )
    )
    assert [each.printed for each in runs] == ["SUCCESS 0\n", "PENDING 1\n", "FAILURE 1\n"]


PROVED.append("On RabbitMQ, keep waits from filling the worker")  # by test_rabbitmq_claims.py


@proves("Test it on a real worker")
def test_the_test_is_lesson_22s(snippet):
    lesson, _ = every(EXERCISE)["from-nothing/whole-task"]  # test_model_task.py runs it from there
    assert any(snippet in cell.source for cell in lesson.cells)


@proves("A model task")
def test_the_model_task_is_the_file(snippet):
    assert snippet == (ROOT / "book/model_task.py").read_text()


def test_no_snippet_goes_unrun():
    assert list(SNIPPETS) == PROVED
    assert SHEET.count("```") == 2 * len(PROVED)
