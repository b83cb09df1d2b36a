"""Each snippet of the cheat sheet, read from the page and run on a real worker."""

import re
import textwrap

import pytest
from lessons import ROOT

from retrylab.crawler import story
from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.trace import events as ev

SHEET = (ROOT / "book" / "cheat-sheet.md").read_text()
SNIPPETS = dict(re.findall(r"^## (.+)\n\n```python\n((?s:.*?))```", SHEET, re.MULTILINE))
URL = "https://example.com/a"

# What the sheet calls "your own code".
OWN_CODE = """\
from retrylab.crawler import SiteDown, mark_failed, site

@app.task
def fetch(url):
    return site.get(url).text

@app.task
def count_words(text):
    return len(text.split())
"""

PROVED = []


def proves(heading):
    """Hand a test the snippet under this heading."""
    PROVED.append(heading)
    return pytest.mark.parametrize("snippet", [SNIPPETS[heading]], ids=[""])


def case(code, *answers, caller="crawl.delay(url)", options=""):
    script = f"url = {URL!r}\nsite.script(url, *{answers!r})\n"
    return Experiment(OWN_CODE + code, script + caller, options)


def run(*cases):
    runs = run_experiments(cases)
    assert [one.trace.problem for one in runs if one.trace.problem] == []
    return runs


def without(snippet, text, instead=""):
    assert text in snippet
    return snippet.replace(text, instead)


def delays(run):
    return [retry.delay for retry in run.trace.retries]


@proves("Read a result")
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


@proves("Store only what is read")
def test_storing_only_what_is_read(snippet):
    count_keys = "print(len(redis_client.keys('celery-task-meta-*')))\n"
    read = "result = fetch.delay(url)\nresult.get(timeout=10)\nsettle()\n"
    read += "print(redis_client.ttl(f'celery-task-meta-{result.id}'))\n"
    ignore = "print(warm_cache.delay(url).get(timeout=10))\nsettle()\n"
    ignored, kept, by_default = run(
        case(snippet, "down", caller=ignore + count_keys),
        case(snippet, caller=f"{read}{count_keys}result.forget()\n{count_keys}"),
        case("", caller=read),
    )
    assert story.answers(ignored.trace, URL) == ["down"]
    assert ignored.printed.split() == ["None", "0"]
    seconds_left, *keys = map(int, kept.printed.split())
    assert seconds_left == pytest.approx(3600, abs=60)
    assert keys == [1, 0]
    assert int(by_default.printed) == pytest.approx(24 * 3600, abs=60)


@proves("Chain, and never wait in a task")
def test_chaining(snippet):
    waits = "@app.task\ndef crawl(url):\n    return fetch.delay(url).get(timeout=10)"
    chained, waiting = run(case("", caller=f"{snippet}print(result.get(timeout=10))"), case(waits))
    assert int(chained.printed) == len(f"The page at {URL}".split())
    assert str(waiting.trace.result).startswith("FAILURE RuntimeError")


@proves("Name the delay `countdown`")
def test_the_ways_to_call_retry(snippet):
    task = "@app.task(bind=True)\ndef crawl(self, url):\n    if not self.request.retries:\n"
    lines = snippet.splitlines()
    runs = run(*(case(task + textwrap.indent(line, " " * 8)) for line in lines))
    for line, one in zip(lines, runs, strict=True):
        if claimed := re.search(r"retries in (\d+) s", line):
            assert delays(one) == [int(claimed[1])]
            first = one.trace.attempts[0]
            assert first.events.index(first.retries_sent[0]) < first.events.index(first.ending)
            assert first.ending.value == "Retry"
        else:
            assert line.endswith("TypeError, no retry")
            assert str(one.trace.result).startswith("FAILURE TypeError")
            assert delays(one) == []


@proves("Let `Retry` reach the worker")
def test_the_guard(snippet):
    unguarded = without(snippet, "    except TaskPredicate:   # the guard\n        raise\n")
    guarded, swallowed, exhausted = run(
        case(snippet, "down", "ok"), case(unguarded, "down", "ok"), case(snippet, "down")
    )
    assert guarded.trace.result.value == repr(f"The page at {URL}")
    assert story.marks(guarded.trace, URL) == []
    assert str(swallowed.trace.result) == "SUCCESS 'gave up'"
    assert story.answers(swallowed.trace, URL) == ["down", "ok"]
    assert [write.stored for write in swallowed.trace.of(ev.Wrote)] == [True, False]
    assert len(exhausted.trace.attempts) == 3
    assert [*exhausted.trace.attempts[-1].stopped_exceptions][-1].exception == "SiteDown"
    assert story.marks(exhausted.trace, URL) == ["failed"]


@proves("When no retries are left")
def test_running_out_of_retries(snippet):
    task = """\
@app.task(bind=True, default_retry_delay=0.1)
def crawl(self, url):
    try:
        site.get(url)
    except SiteDown as err:
        """
    lines = snippet.splitlines()
    for line, one in zip(lines, run(*(case(task + line, "down") for line in lines)), strict=True):
        claimed = line.partition("# raises ")[2].replace("err", "SiteDown")
        assert str(one.trace.result).startswith(f"FAILURE {claimed}")
        assert len(one.trace.retries) == 3


@proves("Let Celery retry")
def test_autoretry(snippet):
    body = "    return site.get(url).text\n"
    broad = f"    try:\n    {body}    except Exception:\n        return 'gave up'\n"
    backing_off, no_backoff, defeated = run(
        case(snippet, "down"),
        case(without(snippet, "retry_backoff=True, "), "down"),
        case(without(snippet, body, broad), "down"),
    )
    assert delays(backing_off) == [1, 2]
    assert str(backing_off.trace.result).startswith("FAILURE SiteDown")
    assert delays(no_backoff) == [180]
    assert delays(defeated) == []


@proves("Mark after the work")
def test_the_dedupe_mark(snippet):
    mark = '    redis_client.sadd("seen", url)\n'
    marked_first = without(without(snippet, mark), "    try:\n", f"{mark}    try:\n")
    later = "crawl.delay(url)\nsettle()\nprint(crawl.delay(url).get(timeout=10))"
    at_once = "crawl.delay(url)\ncrawl.delay(url)\nsite.wait_until_held(url, 2)\nsite.release(url)"
    last, first, rivals = run(
        case(snippet, "down", "ok", caller=later),
        case(marked_first, "down", "ok"),
        case(snippet, "hold", caller=at_once, options="--concurrency 2"),
    )
    assert (last.trace.result.value, last.printed) == ("'fetched'", "skipped\n")
    assert (first.trace.result.value, story.answers(first.trace, URL)) == ("'skipped'", ["down"])
    assert [stored.value for stored in rivals.trace.backend.values()] == ["'fetched'"] * 2


@proves("Let the time limit through")
def test_time_limits(snippet):
    no_clause = without(snippet, "    except SoftTimeLimitExceeded:\n        raise\n")
    through, swallowed, on_gevent = run(
        case(snippet, "hang"),
        case(no_clause, "hang"),
        case(snippet, "hang", options="--pool gevent"),
    )
    assert str(through.trace.result).startswith("FAILURE SoftTimeLimitExceeded")
    assert str(swallowed.trace.result) == "SUCCESS 'gave up'"
    assert str(on_gevent.trace.result).startswith("FAILURE TimeLimitExceeded")


@proves("Survive a killed process")
def test_a_killed_process(snippet):
    both, *only_one = run(
        case(snippet, "kill", "ok"),
        case(without(snippet, "acks_late=True, "), "kill", "ok"),
        case(without(snippet, ", reject_on_worker_lost=True"), "kill", "ok"),
    )
    assert both.trace.result.state == "SUCCESS"
    assert [attempt.message.retries for attempt in both.trace.attempts] == [0, 0]
    for one in only_one:
        assert str(one.trace.result).startswith("FAILURE WorkerLostError")


def test_no_snippet_goes_unrun():
    assert list(SNIPPETS) == PROVED
    assert SHEET.count("```") == 2 * len(PROVED)
