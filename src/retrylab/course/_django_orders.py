"""The caller's side of the Django exercise: place an order, and note what it left in the tables."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from retrylab.course._django_database import empty_database
from retrylab.crawler import site
from retrylab.testing.lab import current_lab

REFUSED = "https://example.com/refused"  # neither a link to it, nor its text, can be saved

_TRIGGERS = [
    f"""CREATE TRIGGER refuse_link BEFORE INSERT ON pages_link WHEN NEW.url = '{REFUSED}'
    BEGIN SELECT RAISE(ABORT, 'the database refuses this link'); END""",
    f"""CREATE TRIGGER refuse_text BEFORE UPDATE ON pages_page
    WHEN NEW.url = '{REFUSED}' AND NEW.text != ''
    BEGIN SELECT RAISE(ABORT, 'the database refuses this text'); END""",
]


@dataclass(frozen=True)
class Seen:
    """What one order did. It goes from the caller to the promises as JSON."""

    task_id: str  # the one that the caller was given
    sent: list[str]  # the ids of its tasks
    rows: list[dict[str, Any]]  # the pages with its URL: their text, failures and links
    sent_before_commit: bool = False

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


class Caller:
    def __init__(self, settle: Callable[[], None]) -> None:
        from django.apps import apps
        from django.db import connection

        self._settle = settle
        self._pages = apps.get_model("pages", "Page").objects
        empty_database()
        with connection.cursor() as cursor:
            for trigger in _TRIGGERS:
                cursor.execute(trigger)

    def crawl(
        self, task: Any, url: str, answers: Sequence[str], links: Sequence[str], failures: int
    ) -> str:
        """Send the task for a row that is committed already."""
        site.script(url, *answers, links=links)
        earlier = _sent_so_far()
        task_id = task.delay(self._pages.create(url=url, failures=failures).pk).id
        return self._seen(url, task_id, earlier)

    def request(
        self, submit: Callable[[str], object], url: str, links: Sequence[str], commits: bool
    ) -> str:
        """Call `submit` as a view would under ATOMIC_REQUESTS."""
        from django.db import transaction

        site.script(url, "ok", links=links)
        earlier = _sent_so_far()
        with transaction.atomic():
            task_id = str(submit(url))
            too_soon = _sent_so_far() != earlier
            transaction.set_rollback(not commits)
        return self._seen(url, task_id, earlier, too_soon)

    def _seen(self, url: str, task_id: str, earlier: set[str], too_soon: bool = False) -> str:
        self._settle()
        rows = [
            {"text": page.text, "failures": page.failures, "links": _links_of(page)}
            for page in self._pages.filter(url=url)
        ]
        return Seen(task_id, sorted(_sent_so_far() - earlier), rows, too_soon).to_json()


def _links_of(page: Any) -> list[str]:
    return sorted(link.url for link in page.links.all())


def _sent_so_far() -> set[str]:
    lab = current_lab()
    return set(lab.reader.read().tasks)
