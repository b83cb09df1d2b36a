"""The pages of the scripted site that explorers and graders use."""

from collections.abc import Sequence
from dataclasses import dataclass

from retrylab.crawler import site, story

URL, OTHER_URL, THIRD_URL, FOURTH_URL = (f"https://example.com/{name}" for name in "abcd")
LONGER_URL = "https://example.com/about"
GONE_URL, BUSY_URL = "https://example.com/gone", "https://example.com/busy"
GARBLED_URL = "https://example.com/garbled"
SIZES = {URL: 33, LONGER_URL: 37}  # of each page's text

# Each way for a request to fail, and what a reason calls it.
ERRORS = {
    "gone": "a page that is gone",
    "down": "a site that is down",
    "busy": "a rate limit",
    "garbled": "an error that is not a FetchError",
}
WORTH_RETRYING = {"down": "503", "busy": "429"}


@dataclass(frozen=True)
class Page:
    """How the site answers for one URL. The fields are those of `site.script`."""

    url: str
    answers: str = "ok"  # separated by spaces
    retry_after: float = 120
    seconds: float = 1
    links: Sequence[str] = ()

    def script(self) -> str:
        """Make the site answer like this, and return the URL."""
        site.script(
            self.url,
            *self.answers.split(),
            links=self.links,
            retry_after=self.retry_after,
            seconds=self.seconds,
        )
        return self.url


def listed(urls: Sequence[str]) -> str:
    """Return the URLs as a reason shows a list of them."""
    return f"[{', '.join(story.short_url(str(url)) for url in urls)}]"
