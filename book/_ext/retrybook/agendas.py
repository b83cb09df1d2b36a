"""The workshop's agendas. A lesson is named by its slug, and brings its own minutes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retrybook.chapters import Chapter

LEAST_SLACK = 0.1  # of the whole length


@dataclass(frozen=True)
class Slot:
    text: str  # Markdown
    minutes: int


@dataclass(frozen=True)
class Agenda:
    length: int
    items: Sequence[str | Slot]

    def slots(self, chapters: Mapping[str, Chapter]) -> list[Slot]:
        return [
            item if isinstance(item, Slot) else _lesson_slot(chapters[item]) for item in self.items
        ]

    def slack(self, chapters: Mapping[str, Chapter]) -> int:
        return self.length - sum(slot.minutes for slot in self.slots(chapters))

    def overruns(self, chapters: Mapping[str, Chapter]) -> bool:
        return self.slack(chapters) < self.length * LEAST_SLACK


def _lesson_slot(chapter: Chapter) -> Slot:
    return Slot(f"Lesson {chapter.number}: {chapter.link}", chapter.lesson.minutes)


OPENING = "[Opening](#open-the-workshop)"
BREAK = "Break"
PAIR_AUDIT = "[Pair audit](#close-with-a-pair-audit)"

AGENDAS = {
    "90-minutes": Agenda(
        90,
        [
            Slot(OPENING, 5),
            "first-result",
            "swallowed-retry",
            Slot(BREAK, 5),
            "handler-placement",
            Slot(PAIR_AUDIT, 15),
        ],
    ),
    "half-a-day": Agenda(
        240,
        [
            Slot(OPENING, 5),
            "first-result",
            "states",
            "swallowed-retry",
            Slot(BREAK, 10),
            "handler-placement",
            "calling-retry",
            "dedupe-mark",
            Slot(BREAK, 15),
            "autoretry",
            "review-your-code",
            Slot(PAIR_AUDIT, 30),
        ],
    ),
}
