"""At each step of a replay, every message and result is where the run had it."""

import re

from cells import SWALLOWING_FETCH

SEND = "site.script('u', {})\ntimeline(fetch.delay('u')).replay()"
LATE = """\
%%worker --skip-delays
from retrylab.crawler import site

@app.task(acks_late=True, reject_on_worker_lost=True, autoretry_for=[Exception])
def fetch(url):
    return len(site.get(url).text)
"""


def steps(replay):
    """Each sentence, with what the parts hold."""
    found = re.findall(r"^ ?\d+\. (.*)((?:\n {6}.*)*)", replay, re.MULTILINE)
    return [(sentence, dict(re.findall(r" {6}([a-z ]+): *(.*)", rest))) for sentence, rest in found]


def at(replay, words):
    return next(parts for sentence, parts in steps(replay) if words in sentence)


def test_a_retry_has_been_sent_by_the_time_that_it_is_swallowed(notebook):
    notebook.run(f"%%worker\n{SWALLOWING_FETCH}")
    replay = notebook.run(SEND.format("'down', 'ok'"))
    assert at(replay, "catches Retry") == {
        "caller": "free to go on",
        "queue": "fetch, attempt 2",
        "children": "fetch, attempt 1 (line 13)",
    }
    assert at(replay, "takes attempt 2")["unacknowledged"] == "fetch, attempt 2"
    assert "unacknowledged" not in at(replay, "starts attempt 2")
    assert steps(replay)[-1][1] == {
        "caller": "free to go on",
        "result backend": "fetch: SUCCESS 'gave up'",
    }


def test_a_late_message_stays_unacknowledged_and_goes_back_after_a_kill(notebook):
    notebook.run(LATE)
    replay = notebook.run(SEND.format("'kill', 'down', 'ok'"))
    assert at(replay, "its process is killed")["children"] == "fetch, attempt 1 (line 6)"
    assert at(replay, "is lost").keys() == {"caller", "unacknowledged"}
    assert at(replay, "same message back").keys() == {"caller", "queue"}
    assert at(replay, "skips the wait")["unacknowledged"] == "fetch, attempt 2"
    assert steps(replay)[-1][1].keys() == {"caller", "result backend"}


def test_the_caller_waits_in_get_only_if_there_is_something_to_wait_for(notebook):
    notebook.run(LATE)
    notebook.run("site.script('u', 'down', 'ok'); result = fetch.delay('u')")
    replay = notebook.run("result.get(timeout=30); timeline(result).replay()")
    assert replay.count("The caller calls get()") == 1
    assert at(replay, "skips the wait")["caller"] == "waits in get()"
    notebook.run("result = fetch.delay('u'); timeline(result); result.get(timeout=30)")
    assert "waits in get()" not in notebook.run("timeline(result).replay()")


def test_a_long_run_counts_what_it_leaves_out_and_one_that_waits_says_so(notebook):
    notebook.run(LATE.replace(" --skip-delays", ""))
    many = notebook.run("timeline([fetch.delay('v') for _ in range(30)]).replay()")
    assert len(steps(many)) == 81
    assert steps(many)[-1][0] == "130 steps left out. Nothing is left to do."
    assert steps(many)[-1][1]["result backend"].endswith("and 24 more")
    sentence, parts = steps(notebook.run(SEND.format("'down'")))[-1]
    assert "attempt 2 is scheduled, 180 s after it was sent" in sentence
    assert parts["main process"] == "fetch, attempt 2 (180 s delay)"


def test_arguments_and_source_stay_text(notebook):
    notebook.run("%%worker\n@app.task\ndef echo(text):\n    return text + '<img>'")
    [shown] = notebook.outputs("timeline(echo.delay('\"><img>')).replay()")
    assert "<img" not in shown.data["text/html"]
    assert "&#34;&gt;&lt;img&gt;" in shown.data["text/html"]


def test_a_task_that_was_never_sent_has_no_replay_and_says_why(notebook):
    assert notebook.error("timeline('nothing').replay()").startswith("No task with the id nothing")
