"""What "When the result backend goes away" says with no output beside it, since it is slow."""

import celery
import pytest

from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.trace import events as ev

CODE = """\
from retrylab.crawler import site

app.conf.result_backend = "redis://results"
app.conf.result_backend_always_retry = True

@app.task(soft_time_limit=5)
def crawl(url):
    site.get(url)
    return "done"
"""
UNTIL_THE_LIMIT = """\
import time
from retrylab.testing.lab import current_lab
from retrylab.trace.events import Intervened

site.script("a", "hold")
crawl.delay("a")
site.wait_until_held("a")
with outage("backend"):
    site.release("a")
    deadline = time.monotonic() + 60
    while not current_lab().reader.read().of(Intervened) and time.monotonic() < deadline:
        time.sleep(0.05)
"""


@pytest.mark.skipif(celery.VERSION < (5, 5), reason="Earlier releases do not retry it on Redis")
def test_a_task_that_has_returned_fails_if_its_write_waits_past_a_time_limit():
    (run,) = run_experiments([Experiment(CODE, UNTIL_THE_LIMIT)])
    assert run.error is None
    assert run.trace.of(ev.Ended)[0].value == "'done'"
    (stored,) = run.trace.backend.values()
    assert str(stored).startswith("FAILURE SoftTimeLimitExceeded")
