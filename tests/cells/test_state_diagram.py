"""The state diagram has the changes that the backend went through, and no others."""

import re

from cells import SWALLOWING_FETCH

FETCH = """\
%%worker --skip-delays
from retrylab.crawler import SiteDown, site

app.conf.result_expires = 600

@app.task(autoretry_for=[SiteDown])
def fetch(url):
    site.get(url)

@app.task(autoretry_for=[SiteDown], default_retry_delay=900)
def patient(url):
    site.get(url)

@app.task(bind=True)
def report(self, *states):
    for state in states:
        self.update_state(state=state)
"""


def arrows(diagram):
    found = re.findall(r"^(.+?)(?: \(final\))?: .*\n  -> (.*)", diagram, re.MULTILINE)
    return {source: targets.split(", ") for source, targets in found}


def test_a_repeated_state_has_no_arrow_and_only_an_ending_is_final(notebook):
    notebook.run(FETCH)
    diagram = notebook.run(
        "site.script('u', 'down', 'down', 'gone')\ntimeline(fetch.delay('u')).states()"
    )
    assert arrows(diagram) == {"PENDING": ["RETRY"], "RETRY": ["FAILURE"]}
    assert re.findall(r"(\w+) \(final\)", diagram) == ["FAILURE"]
    assert "SUCCESS" not in diagram


def test_a_record_that_is_forgotten_or_expires_leads_back_to_pending(notebook):
    notebook.run(FETCH)
    notebook.run("site.script('u', 'ok')\nresult = fetch.delay('u')\nresult.get(timeout=30)")
    draw = "timeline(result).states()"
    assert arrows(notebook.run(draw)) == {"PENDING": ["SUCCESS"]}

    there_and_back = {"PENDING": ["SUCCESS"], "SUCCESS": ["PENDING"]}
    notebook.run("later = fetch.apply_async(['u'], countdown=900)\nlater.get(timeout=30)")
    assert arrows(notebook.run(draw)) == there_and_back
    assert arrows(notebook.run("later.forget()\ntimeline(later).states()")) == there_and_back


def test_a_record_can_expire_between_two_attempts(notebook):
    notebook.run(FETCH)
    diagram = notebook.run("site.script('u', 'down', 'ok')\ntimeline(patient.delay('u')).states()")
    assert arrows(diagram) == {"PENDING": ["RETRY", "SUCCESS"], "RETRY": ["PENDING"]}


def test_a_dropped_write_has_no_arrow(notebook):
    notebook.run("%%worker\n" + SWALLOWING_FETCH + "\napp.conf.task_track_started = True")
    notebook.run("site.script('u', 'down', 'ok')\nstory = timeline(fetch.delay('u'))")
    assert "STARTED: dropped" in notebook.run("story")
    assert arrows(notebook.run("story.states()")) == {
        "PENDING": ["STARTED"],
        "STARTED": ["SUCCESS"],
    }


def test_a_custom_state_is_text_and_a_stored_pending_is_not_a_missing_record(notebook):
    notebook.run(FETCH)
    notebook.run("diagram = timeline(report.delay('<i>half', 'PENDING')).states()")
    assert arrows(notebook.run("diagram")) == {
        "PENDING": ["<i>half"],
        "<i>half": ["own PENDING"],
        "own PENDING": ["SUCCESS"],
    }
    html = notebook.run("print(diagram.html)")
    assert "&lt;i&gt;half</text>" in html
    assert "<i>half" not in html
    assert html.count("<polygon") == 3
