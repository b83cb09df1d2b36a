"""How long an order waited between its requests, whichever tasks made them."""

from retrylab.crawler import story
from retrylab.grading.caller import Order


def waits_after_requests(order: Order) -> list[int]:
    """Return, for each request, the sum of the countdowns until the next, or until the end."""
    waits: list[float] = []
    for attempt in order.trace.attempts:
        if waits:
            waits[-1] += attempt.message.delay
        waits += [0 for _ in attempt.of(story.Requested)]
    return [round(wait) for wait in waits]
