"""A seeded sample of small tasks, and what is known of each from how it is built."""

import random
from dataclasses import dataclass

from task_parts import BACKENDS, FORMS, HANDLERS, PLACEMENTS, REGISTRATIONS

DIMENSIONS = {
    "handler": tuple(HANDLERS),
    "placement": tuple(PLACEMENTS),
    "registration": tuple(REGISTRATIONS),
    "form": tuple(FORMS),
    "backend": tuple(BACKENDS),
    "pool": ("prefork", "solo", "threads", "gevent"),
}


@dataclass(frozen=True)
class Case:
    number: int
    handler: str
    placement: str
    registration: str
    form: str
    backend: str
    pool: str

    def __str__(self):
        return "-".join([self.module, *(getattr(self, name) for name in DIMENSIONS)])

    @property
    def module(self):
        return f"case_{self.number:03}"

    @property
    def worker_options(self):
        """One task at a time, so that a retry never overtakes the attempt that sent it."""
        return ["--pool", self.pool, "--concurrency", "1"]

    @property
    def handler_meets_a_retry(self):
        if self.form == "autoretry":
            return self.placement == "base_call"  # the only place outside Celery's wrapper
        if self.placement == "thread":
            # Another thread has no request, so retry() sends nothing and raises `exc` or a Retry.
            return self.form != "exhausted_with_exc"
        return self.form not in ("throw_false", "unsendable")

    @property
    def swallowing_line(self):
        """The line that keeps a raised Retry from the worker, or None."""
        return HANDLERS[self.handler].stops_retry_at if self.handler_meets_a_retry else None


def sample(count, seed):
    """A larger count only adds cases, so a case keeps its number."""
    decks = {name: _deal(values, f"{seed} {name}") for name, values in DIMENSIONS.items()}
    return [
        Case(number, **{name: next(deck) for name, deck in decks.items()})
        for number in range(count)
    ]


def _deal(values, seed):
    """Every value comes up once before any comes up again."""
    shuffler = random.Random(seed)
    while True:
        yield from shuffler.sample(values, len(values))
