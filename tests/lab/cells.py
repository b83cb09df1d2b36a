"""Cells that several tests type."""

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
