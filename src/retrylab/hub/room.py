"""Summarise the learners' reports. Only numbers, and names that the course knows, get through."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retrylab.course.model import Question
from retrylab.hub.activity import Activity, is_vote_for
from retrylab.hub.report import SECONDS_BETWEEN_REPORTS, Report
from retrylab.learner.chapter import Chapter

STUCK_AFTER_TRIES = 3
OFFLINE_AFTER_SECONDS = 7 * SECONDS_BETWEEN_REPORTS
MOST_TRIES_SHOWN = 999


@dataclass(frozen=True)
class ReceivedReport:
    report: Report
    at: float


@dataclass(frozen=True)
class Attendee:
    name: str
    started: bool = False
    online: bool = False
    damaged: bool = False
    chapter: Chapter | None = None
    elsewhere: bool = False  # in a lesson that this course does not have
    solved: Mapping[Chapter, int] | None = None  # how many exercises of each; None if unknown
    failed: int | None = None
    failed_here: int = 0  # someone who has moved on is no longer stuck
    quiet_minutes: int | None = None

    @property
    def stuck(self) -> bool:
        return self.online and self.failed_here >= STUCK_AFTER_TRIES


@dataclass(frozen=True)
class Poll:
    question: Question
    votes: list[int]  # for each choice
    voters: int  # those who have voted, and those who are online and have not

    @property
    def most_have_voted(self) -> bool:
        return 2 * sum(self.votes) > self.voters


@dataclass(frozen=True)
class Room:
    attendees: list[Attendee]  # the most stuck first
    present: Counter[Chapter]
    polls: dict[Chapter, list[Poll]]  # the busiest lesson first


def summarise_room(
    lessons: Sequence[Chapter],
    questions: Mapping[str, Question],
    reports: Mapping[str, ReceivedReport | None],
    now: float,
) -> Room:
    attendees = [_attendee(name, received, lessons, now) for name, received in reports.items()]
    attendees.sort(key=lambda a: (not a.online, not a.started, -a.failed_here, a.name))
    present = Counter(each.chapter for each in attendees if each.chapter and each.online)
    activities = {name: received.report.activity for name, received in reports.items() if received}
    votes = {name: activity.votes for name, activity in activities.items() if activity}
    online = {each.name for each in attendees if each.online}

    def poll(name: str) -> Poll:
        choices = questions[name].choices
        sides = [
            {who for who in votes if is_vote_for(votes[who].get(name), name, c)} for c in choices
        ]
        return Poll(questions[name], [len(side) for side in sides], len(online.union(*sides)))

    polls = {}
    for chapter in sorted(lessons, key=lambda chapter: -present[chapter]):
        asked = [poll(name) for name in chapter.questions if name in questions]
        if asked and (present[chapter] or any(any(each.votes) for each in asked)):
            polls[chapter] = asked
    return Room(attendees, present, polls)


def _attendee(
    name: str, received: ReceivedReport | None, lessons: Sequence[Chapter], now: float
) -> Attendee:
    if received is None:
        return Attendee(name)
    report, activity = received.report, received.report.activity or Activity()

    def failed_in(*slugs: str) -> int:
        tries = (n for name, n in activity.failed.items() if name.partition("/")[0] in slugs)
        return min(sum(tries), MOST_TRIES_SHOWN)

    chapter = next((each for each in lessons if each.slug == activity.lesson), None)
    done = {each: len((report.solved or set()) & {*each.exercises}) for each in lessons}
    return Attendee(
        name,
        started=True,
        online=now - received.at < OFFLINE_AFTER_SECONDS,
        damaged=report.solved is None or report.activity is None,
        chapter=chapter,
        elsewhere=bool(activity.lesson and not chapter),
        solved=None if report.solved is None else {each: n for each, n in done.items() if n},
        failed=failed_in(activity.lesson, *(c.slug for c in lessons)) if report.activity else None,
        failed_here=failed_in(activity.lesson),
        quiet_minutes=max(int(now - activity.at) // 60, 0) if activity.at else None,
    )
