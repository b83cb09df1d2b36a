"""The story's clock counts the seconds that the scripted site takes."""

from retrylab.draw.timeline import Timeline
from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.trace import events as ev

FETCH = """\
from retrylab.crawler import site

@app.task
def fetch(timeout):
    site.get("u", timeout)
"""


def test_a_slow_page_takes_its_seconds_or_the_timeout():
    callers = [f"site.script('u', 'slow', seconds=0.4); fetch.delay({t})" for t in (None, 0.2)]
    runs = run_experiments([Experiment(FETCH, caller) for caller in callers])
    rows = (row for run in runs for row in Timeline(run.trace).rows)
    assert [row.time for row in rows if isinstance(row.event, ev.Ended)] == [0.4, 0.2]
