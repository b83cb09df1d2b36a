"""Cells that several tests type, and a reader for what they show."""

import re

ADD = "%%worker\n@app.task\ndef add(x, y):\n    return x + y"
CALL_ADD = "add.delay(2, 3).get(timeout=30)"

SWALLOWING_FETCH = """\
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site

@app.task(bind=True)
def fetch(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=0.5)
        mark_ok(url)
        return "done"
    except Exception:
        mark_failed(url)
        return "gave up"
"""


def rows(story):
    """What each row of a timeline's text says, without its time, lanes, bars or its quotes."""
    found = re.findall(r"^(?:\+\d+\.\d{3} s| {8})  \w.{22}(.*)", story, re.MULTILINE)
    return [re.sub(r"^[ *|:]+| \((taken at )?\+[\d.]+ s\)$", "", row) for row in found]
