"""How the site and the marks appear in a timeline."""

from collections.abc import Iterator

from retrylab.crawler.story import Marked, Requested, marked_failed_while_retrying, short_url
from retrylab.draw.names import Names
from retrylab.draw.row import Lane, Row
from retrylab.draw.summary import Item, listed
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace

SITE_ANSWERS = {
    "ok": "200",
    "down": "503",
    "busy": "429",
    "gone": "404",
    "garbled": "200, garbled",
    "slow": "200, slowly",
    "hang": "no answer",
    "hold": "kept waiting",
    "kill": "the process is killed",
}


class CrawlerPicture:
    def row(self, event: ev.Event, attempt: Attempt | None, names: Names) -> Row | None:
        match event:
            case Requested(url=url, answer=answer):
                text = f"GET {short_url(url)}: {SITE_ANSWERS[answer]}"
                return Row(Lane.worker, None, text, waits=answer in ("slow", "hang", "hold"))
            case ev.Released(gate=url):
                return Row(Lane.caller, None, f"lets {short_url(url)} answer")
            case ev.Resumed() if attempt:
                return Row(Lane.worker, None, f"{names.attempts[attempt]} gets its page")
            case Marked(url=url, status=status):
                return Row(Lane.worker, Lane.bookkeeping, f"mark {short_url(url)} {status}")
        return None

    def accounts(self, trace: Trace) -> dict[str, str]:
        latest = {short_url(mark.url): mark.status for mark in trace.of(Marked)}
        if not latest and not trace.of(Requested):
            return {}
        items = [
            Item(url, status, f"{url.partition('/')[0]}: {status}", failed=status == "failed")
            for url, status in latest.items()
        ]
        return {"bookkeeping says": listed(items, named=True) or "no mark"}

    def problems(self, trace: Trace) -> Iterator[str]:
        for attempt in trace.attempts:
            for url in marked_failed_while_retrying(attempt):
                yield f"{short_url(url)} was marked failed while a retry was on its way."
        for url, mark in {mark.url: mark for mark in trace.of(Marked)}.items():
            marker = trace.deliveries.get(mark.strand)
            stored = marker and trace.backend.get(marker.message.task_id)
            if mark.status == "ok" and stored and stored.state == "FAILURE":
                yield f"{short_url(url)} is marked ok, but the backend says {stored}."
