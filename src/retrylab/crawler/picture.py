"""How the site, the marks and the charges appear in a timeline. Importing this registers them."""

import re
from collections.abc import Iterator

from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.draw import problems, scene, summary
from retrylab.draw.description import Context, Description, describes, describes_in_attempt, silent
from retrylab.draw.row import Lane, Rank, Row
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace

# Each answer of the site: in a timeline's row, and in a replay's sentence.
SITE_ANSWERS = {
    "ok": ("200", "gets the page"),
    "down": ("503", "the site is down"),
    "busy": ("429", "the site says to come back later"),
    "gone": ("404", "the page is gone"),
    "garbled": ("200, garbled", "gets a page that is garbled"),
    "slow": ("200, slowly", "the site takes its time"),
    "hang": ("no answer", "the site never answers"),
    "hold": ("kept waiting", "the site keeps it waiting"),
    "kill": ("the process is killed", "its process is killed"),
}

silent(story.Looked)


@describes(story.Requested)
def _requested(event: story.Requested, attempt: Attempt | None, context: Context) -> Description:
    url, (drawn, told) = short_url(event.url), SITE_ANSWERS[event.answer]
    waits = event.answer in ("slow", "hang", "hold")
    # After these, no exception tells the story: the row is all that says why the task stops.
    rank = Rank.story if event.answer in ("hang", "hold", "kill") else Rank.detail
    row = Row(Lane.worker, None, f"GET {url}: {drawn}", rank=rank, waits=waits, lasts=event.seconds)
    return Description(row, _task_does(f"asks for {url}, and {told}", event, attempt, context))


@describes(story.PageReleased)
def _released(event: story.PageReleased, *_: object) -> Description:
    text = f"lets {short_url(event.barrier)} answer"
    return Description(Row(Lane.caller, None, text), f"The caller {text}")


@describes_in_attempt(story.PageArrived)
def _arrived(event: story.PageArrived, attempt: Attempt, context: Context) -> Description:
    text = f"{context.names.attempts[attempt]} gets its page"
    row = Row(Lane.worker, None, text, rank=Rank.routine)
    return Description(row, _task_does("gets its page, and goes on", event, attempt, context))


@describes(story.Marked)
def _marked(event: story.Marked, attempt: Attempt | None, context: Context) -> Description:
    text = f"marks {short_url(event.url)} as {event.status}"
    row = Row(Lane.worker, Lane.bookkeeping, text, rank=Rank.story)
    return Description(row, _task_does(text, event, attempt, context))


@scene.bookkeeping_entry.register
def _latest_mark(event: story.Marked, _: Row) -> str:
    return f"{short_url(event.url)}: {event.status}"


@describes(story.Charged)
def _charged(event: story.Charged, attempt: Attempt | None, context: Context) -> Description:
    text = f"charges for {event.order}"
    if event.is_repeat:
        text = f"repeats a key, so {event.order} is not charged"
    row = Row(Lane.worker, Lane.bookkeeping, text, rank=Rank.story)
    return Description(row, _task_does(text, event, attempt, context))


def _task_does(what: str, event: ev.Event, attempt: Attempt | None, context: Context) -> str:
    """Return a sentence about the task. Inside a hook there is none, and the row is quoted."""
    names = context.names
    who = names.task(attempt.message.task_id) if attempt and names.several_tasks else "The task"
    return "" if event.within else f"{who} {what}"


def _bookkeeping(trace: Trace) -> dict[str, str]:
    """Return the latest marks. "No mark" is said only of a task whose code can make one."""
    latest = {short_url(mark.url): mark.status for mark in trace.of(story.Marked)}
    could_mark = any(re.search(r"\bmark_(ok|failed)\b", e.source) for e in trace.of(ev.Started))
    if not (latest or could_mark):
        return {}
    items = [
        summary.Item(url, status, url.partition("/")[0], status, failed=status == "failed")
        for url, status in latest.items()
    ]
    return {"bookkeeping says": summary.listed(items, named=True) or "no mark"}


def _wrong_marks(trace: Trace) -> Iterator[str]:
    for attempt in trace.attempts:
        for url in story.marked_failed_while_retrying(attempt):
            yield f"{short_url(url)} was marked failed while a retry was on its way."
    for url, mark in {mark.url: mark for mark in trace.of(story.Marked)}.items():
        marker = trace.deliveries.get(mark.strand)
        stored = marker and trace.backend.get(marker.message.task_id)
        if mark.status == "ok" and stored and stored.state == "FAILURE":
            yield f"{short_url(url)} is marked ok, but the backend says {stored}."


summary.EXTRA_OUTCOMES.append(_bookkeeping)
problems.EXTRA_PROBLEMS.append(_wrong_marks)
