"""An exercise's verdict: the first broken promise, its timeline, and a count of the rest."""

from collections import Counter

from retrylab.draw.markup import Figure, render
from retrylab.draw.names import counted
from retrylab.draw.timeline import Timeline
from retrylab.grading.grade import Result, Verdict, sentence

HEADLINES = {
    Result.PASSED: "Solved: every promise was kept.",
    Result.FAILED: "Not yet.",
    Result.UNCHECKED: "Could not check. This says nothing about your code.",
}
COUNTED_AS = {
    Result.FAILED: "failed",
    Result.UNCHECKED: "could not be checked",
    Result.PASSED: "passed",
}


def verdict_figure(verdict: Verdict) -> Figure:
    cases, result = verdict.cases, verdict.result
    first = None if result is Result.PASSED else next(c for c in cases if c.result is result)
    timeline = Timeline(trace) if first and (trace := first.trace) and trace.tasks else None
    others = [case for case in cases if case is not first]
    counts = Counter(case.result for case in others)
    score = f"Your code passes {counts[Result.PASSED]} of {counted(len(cases), 'situation')}."
    score *= any(case.run for case in cases)  # the lab may have run none
    body = render(
        "verdict",
        headline=HEADLINES[result],
        score=score,
        cases=cases,
        first=first,
        others=others,
        rest=", ".join(f"{counts[each]} {COUNTED_AS[each]}" for each in Result if counts[each]),
        sentence=sentence,
        timeline=timeline.markup(height=540) if timeline else "",
    )
    lines = [f"{HEADLINES[result]} {score}"]
    lines += [f"{case.result.value}: {case.situation}. {case.reason}" for case in cases]
    lines += ["", repr(timeline)] if timeline else []
    return Figure(body, "\n".join(map(str.strip, lines)), ("timeline", "verdict"))
