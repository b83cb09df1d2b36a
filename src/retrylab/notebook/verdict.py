"""An exercise's verdict, with the timeline of the first situation that did not go well."""

from retrylab.draw.markup import Figure, render
from retrylab.draw.timeline import Timeline
from retrylab.grading.grade import Result, Verdict

HEADLINES = {
    Result.PASSED: "Solved: every promise was kept.",
    Result.FAILED: "Not yet.",
    Result.UNCHECKED: "Could not check. This says nothing about your code.",
}


def verdict_figure(verdict: Verdict) -> Figure:
    shown = next((case for case in verdict.cases if case.result is verdict.result), None)
    timeline = None
    if verdict.result is not Result.PASSED and shown and shown.run and shown.run.trace.tasks:
        timeline = Timeline(shown.run.trace)
    headline = HEADLINES[verdict.result]
    lines = [f"{c.result.value}: {c.situation}. {c.reason}".strip() for c in verdict.cases]
    body = render(
        "verdict",
        verdict=verdict,
        headline=headline,
        shown=shown,
        timeline=timeline.markup() if timeline else "",
    )
    text = "\n".join([headline, *lines, *(["", repr(timeline)] if timeline else [])])
    return Figure(body, text, ("timeline",))
