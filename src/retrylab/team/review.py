"""An exercise's review: a few of its repairs, each with its verdict from a real worker."""

import hashlib
import itertools
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from markupsafe import Markup

from retrylab.draw.markup import Figure, render
from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.grading.grade import Result, sentence
from retrylab.learner.chapter import read_notebook
from retrylab.learner.syllabus import read_syllabus
from retrylab.notebook.review import STYLES
from retrylab.team.diffs import diffs, hunks, without_comments
from retrylab.team.repairs import REVIEW, Answer, answers, read_text

MOST_ATTEMPTS = 4
MANY_SHARED_LINES = 4  # when every attempt adds this many, a reader is shown where they differ


@dataclass(frozen=True)
class Attempt:
    """An answer in a review."""

    answer: Answer
    drawn: str = ""  # the situation whose timeline is shown, if the answer passes

    @property
    def code(self) -> str:
        """The code that is shown, and graded, so that a timeline quotes its lines."""
        return without_comments(self.answer.code)

    @property
    def key(self) -> str:
        return hashlib.sha256(self.code.encode()).hexdigest()[:10]

    def run(self, only_what_is_drawn: bool = False) -> dict[str, Any]:
        """Grade it, and return what the review shows. Raise if the verdict is not the known one."""
        answer = replace(self.answer, code=self.code)
        if only_what_is_drawn and answer.passes:
            answer = replace(answer, situation=self.drawn)
        verdict = answer.verdict()
        cases = [case for case in verdict.cases if case.result is verdict.result]
        drawn = [each for each in cases if each.situation == self.drawn]
        if self.drawn and answer.passes and not drawn:
            raise LabError(f"{answer} did not run in {self.drawn!r}.")
        case = (drawn or cases)[0]
        timeline = Timeline(trace) if (trace := case.trace) and trace.tasks else None
        return {
            "passes": verdict.result is Result.PASSED,
            "situation": case.situation,
            "reason": sentence(case.reason) if case.reason else "",
            "timeline": str(timeline.markup(height=540)) if timeline else "",
            "text": repr(timeline) if timeline else "",
        }


def reviews(known: Iterable[Answer], repairs: Path) -> dict[Answer, list[Attempt]]:
    """Map each starter to the attempts of its review, in an order that depends only on code."""
    found = {}
    for exercise, group in itertools.groupby(known, lambda answer: answer.exercise):
        starter, *others = group
        file = repairs / exercise / REVIEW
        chosen = _listed(others, file) if file.exists() else _by_rule(others)
        found[starter] = [each for _, each in sorted({each.key: each for each in chosen}.items())]
    return found


def _listed(known: list[Answer], file: Path) -> list[Attempt]:
    where, by_name = f"repairs/{known[0].exercise}/{REVIEW}", {a.name: a for a in known}
    chosen = []
    for line in filter(str.strip, read_text(file).splitlines()):
        name, _, drawn = map(str.strip, line.partition(":"))
        if name.startswith("#"):
            continue
        if name not in by_name:
            raise LabError(f"{where} names {name!r}, which is not one of: {', '.join(by_name)}.")
        chosen.append(Attempt(by_name[name], drawn))
    if len(chosen) > MOST_ATTEMPTS or len({each.answer.passes for each in chosen}) == 1:
        raise LabError(
            f"{where} must name a right answer and a wrong one, and at most {MOST_ATTEMPTS} in all."
            " Leave it empty for no review."
        )
    return chosen


def _by_rule(known: list[Answer]) -> list[Attempt]:
    """Take a right repair, or else the solution, and the wrong repairs that are most like it."""
    solution, *repairs = map(Attempt, known)
    right = next((each for each in repairs if each.answer.passes), solution)
    wrong = list({each.key: each for each in repairs if not each.answer.passes}.values())
    wrong.sort(key=lambda each: -SequenceMatcher(None, right.code, each.code).ratio())
    if not wrong:
        return []
    return [replace(right, drawn=wrong[0].answer.situation), *wrong[: MOST_ATTEMPTS - 1]]


def judge(answer: Answer, drawn: str | None) -> dict[str, Any]:
    """Grade a team's answer. Unless `drawn` is None, also return what a review shows of it."""
    if drawn is not None:
        # One that gets its verdict only with its comments is no problem, and is left out.
        with suppress(LabError):
            return {"problem": "", "run": Attempt(answer, drawn).run()}
    # Grading it in the situation that is drawn reports a name that the exercise does not have.
    in_drawn = replace(answer, situation=drawn) if drawn and answer.passes else None
    return {"problem": answer.problem() or (in_drawn.problem() if in_drawn else "")}


def review_figure(starter: Answer, runs: dict[Attempt, dict[str, Any]]) -> Figure:
    """Draw a review from what each attempt's `run` returned."""
    found = diffs(without_comments(starter.code), [attempt.code for attempt in runs])
    shared = sum(line.sign == "+" and not line.differs for line in found[0])
    shown = [
        run | {"attempt": attempt, "hunks": hunks(diff), "timeline": Markup(run["timeline"])}
        for (attempt, run), diff in zip(runs.items(), found, strict=True)
    ]
    are_alike = shared >= MANY_SHARED_LINES
    body = render("review", exercise=starter.exercise, shown=shown, are_alike=are_alike)
    texts = (
        f"{attempt.answer.name} in {run['situation']}: {run['reason'] or 'Passed.'}\n{run['text']}"
        for attempt, run in runs.items()
    )
    return Figure(body, "\n\n".join(texts), STYLES)


def record_review(exercise: str) -> Figure:
    """Run the review of one of our own exercises, in the last cell of its notebook."""
    ours = read_syllabus()
    [lesson] = [each for each in ours.lessons if exercise in each.exercises]
    known = answers(read_notebook(lesson.path)["cells"], ours.repairs)
    [(starter, chosen)] = reviews(
        (a for a in known if a.exercise == exercise), ours.repairs
    ).items()
    # `make record` and the tests grade a right repair in every situation, which takes much longer.
    return review_figure(starter, {each: each.run(only_what_is_drawn=True) for each in chosen})
