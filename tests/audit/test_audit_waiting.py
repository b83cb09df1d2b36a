from textwrap import indent

import pytest

WAITS = "  # expect: get-in-task"
HEAD = """
import multiprocessing
from celery import chain, group
from celery.result import AsyncResult, allow_join_result

@app.task
def fetch(url): ...

def start(url):
    return fetch.delay(url)
"""


def task(body):
    return f"{HEAD}\n@app.task\ndef crawl(url):\n{indent(body, '    ')}"


@pytest.mark.parametrize(
    "body",
    [
        "fetch.delay(url).get()",
        "result = fetch.apply_async([url])\nresult.get(timeout=5)",
        "fetch.delay(url).wait(5)",
        "result = fetch.delay(url)\nresult.get(patience)",
        "fetch.apply([url]).get()",
        "first, second = fetch.delay(url), fetch.delay(url)\nsecond.get()",
        "AsyncResult(url).get(propagate=False)",
        "app.send_task('fetch').get()",
        "start(url).get()",
        "group(fetch.s(u) for u in url)().join()",
        "group(fetch.s(u) for u in url)().join(callback=print)",
        "chain(fetch.s(url), fetch.s())().get()",
        "(fetch.s(url) | fetch.s()).delay().get()",
        "results = [fetch.delay(u) for u in url]\n[r.get() for r in results]",
        "results = []\nresults.append(fetch.delay(url))\nfor r in results:\n    r.get()",
        "fetch.delay(\n    url,\n).get()",
    ],
)
def test_waiting(check, body):
    [finding] = check(task(body + WAITS))
    assert "RuntimeError" in finding.message


def test_switching_off_the_check_leaves_a_deadlock(check):
    [finding] = check(task(f"fetch.delay(url).get(disable_sync_subtasks=False){WAITS}"))
    assert "deadlocks" in finding.message


@pytest.mark.parametrize(
    "body",
    [
        "fetch.delay(url)\nsite.get(url)",
        "result = fetch.delay(url)\ncache.get(result.id)",
        "Page.objects.filter(url=url).get()",
        "fetch.delay(url).result.get('title')",
        "with allow_join_result():\n    fetch.delay(url).get()",
        "with multiprocessing.Pool() as workers:\n    workers.apply_async(len, [url]).get()",
        "frame.apply(len).get(0)",
    ],
)
def test_not_waiting(check, body):
    check(task(body))


def test_waiting_outside_any_task(check):
    check(f"{HEAD}\ndef view(url):\n    return start(url).get()\n\nfetch.delay('a').get()")


@pytest.mark.parametrize(
    ("call", "expect"),
    [
        ("finish(start(url))", WAITS),
        ("with allow_join_result():\n    finish(start(url))", ""),
    ],
)
def test_waiting_in_a_helper(check, call, expect):
    check(
        {
            "waiting.py": f"def finish(result):\n    return result.get(timeout=5){expect}",
            "tasks.py": "from waiting import finish\n" + task(call),
        }
    )


def test_waiting_in_a_task_class(check):
    check(f"class Crawl(app.Task):\n    def run(self):\n        fetch.delay().get(){WAITS}")


def test_a_helper_that_mentions_get_or_post_is_not_taken_for_a_view(check):
    helper = f"def ask(url):\n    return fetch.delay(url, Method.POST).get(){WAITS}\n"
    check(helper + task("ask(url)"))
