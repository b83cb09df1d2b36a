"""The crawler's own events, and the questions that drawing and grading ask of them."""

from collections.abc import Hashable

from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace


class AboutUrl(ev.Event):
    url: str

    def touches(self) -> list[Hashable]:
        return [self.url]


class Requested(AboutUrl, ev.Action):
    """The scripted site was asked for a page. `answer` is the step of its script."""

    answer: str
    seconds: float = 0  # that it is scripted to take, or its timeout


class Marked(AboutUrl, ev.Action):
    status: str


class Looked(AboutUrl):
    """The caller asked for a mark or a count. Not drawn, but what follows may depend on it."""

    saw: str


class Charged(ev.Action):
    """The payment service was asked for a charge. It makes none for a repeat."""

    order: str
    is_repeat: bool

    def touches(self) -> list[Hashable]:
        return [("order", self.order)]


class PageReleased(ev.Released):
    """The caller let the site answer the requests on `hold`. The barrier is their URL."""


class PageArrived(ev.Resumed):
    """A request that was on `hold` got its page."""


def answers(trace: Trace, url: str) -> list[str]:
    """Return what the site answered to each request for `url`."""
    return [request.answer for request in trace.of(Requested) if request.url == url]


def marks(trace: Trace, url: str) -> list[str]:
    return [mark.status for mark in trace.of(Marked) if mark.url == url]


def marked_failed_while_retrying(attempt: Attempt) -> list[str]:
    """Return the URLs that this attempt marked failed, if it also sent a retry."""
    failed = [mark.url for mark in attempt.of(Marked) if mark.status == "failed"]
    return failed if attempt.retries_sent else []


def short_url(url: str) -> str:
    return url.removeprefix("https://")
