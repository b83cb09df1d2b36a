"""The replay: a run, one step at a time, on a picture of the caller, broker, worker and backend."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from retrylab.draw.description import Context
from retrylab.draw.markup import Figure, highlighted_lines, render
from retrylab.draw.names import counted
from retrylab.draw.problems import first_few
from retrylab.draw.scene import Chip, Scene
from retrylab.limits import REPLAY_STEPS
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace


@dataclass(frozen=True)
class Moment:
    """One step of a replay."""

    sentence: str
    parts: dict[str, list[Chip]]
    arrow: str = ""
    tone: str = ""
    started: ev.Started | None = None  # of the attempt whose source is shown
    line: int = 0

    @property
    def listing(self) -> list[tuple[int, Markup]]:
        if not (self.started and self.started.source):
            return []
        return list(enumerate(highlighted_lines(self.started.source), self.started.first_line))


def replay(context: Context, title: str) -> Figure:
    trace, moments = context.trace, list(_moments(context))
    width = max(16, *(len(part) + 2 for part in moments[0].parts))
    text = [title]
    for number, moment in enumerate(moments, 1):
        text.append(f"{number:>2}. {moment.sentence}")
        filled = {part: "; ".join(map(str, chips)) for part, chips in moment.parts.items() if chips}
        text += (f"      {part + ':':<{width}}{chips}" for part, chips in filled.items())
    workers = [(w, context.names.whose(w), trace.processes_of(w)) for w in trace.workers]
    body = render("replay", title=title, moments=moments, workers=workers or [("", "", 0)])
    return Figure(body, "\n".join(text), ("board", "replay"))


def _moments(context: Context) -> Iterator[Moment]:
    trace, names = context.trace, context.names
    scene = Scene(trace, names)
    shown = next(iter(trace.attempts), None)

    def moment(sentence: str, arrow: str = "", tone: str = "") -> Moment:
        started, line = (shown.of(ev.Started)[0], scene.line_of(shown)) if shown else (None, 0)
        return Moment(names.without_ids(sentence), scene.parts(), arrow, tone, started, line or 0)

    steps = 0
    brief_waits = _brief_waits(trace)
    for event in trace.events:
        is_callers_wait = isinstance(event, ev.Waiting) and event.strand == ev.CALLER
        if is_callers_wait and (event in brief_waits or scene.caller_is_waiting):
            continue
        attempt = trace.deliveries.get(event.strand)
        scene.apply(event, attempt)
        if not (told := context.descriptions.get(event)):
            continue
        sentence, row = told.sentence, told.row
        if row and not sentence:
            who = names.attempts[attempt] if attempt else f"the {row.source.name}"
            sentence = f"In {who}: {row.text}"
        if sentence and (steps := steps + 1) <= REPLAY_STEPS:
            if attempt and scene.line_of(attempt) is not None:
                shown = attempt
            is_fault = row and row.tone == "bad" if told.is_fault is None else told.is_fault
            yield moment(f"{sentence}.", told.arrow, "bad" if is_fault else "")
    ending = [f"{counted(steps - REPLAY_STEPS, 'step')} left out."] if steps > REPLAY_STEPS else []
    unfinished = [f"{row.text}." for row in context.rows if row.tone == "open" and not row.event]
    if unfinished or trace.problem:
        ending += ["It stops here:", *first_few(unfinished), trace.problem or ""]
        yield moment(" ".join(ending).strip(), tone="open")
    else:
        yield moment(" ".join([*ending, "Nothing is left to do."]))


def _brief_waits(trace: Trace) -> set[ev.Event]:
    """Return the caller's calls of `get()` that end before anything else happens."""
    brief: set[ev.Event] = set()
    waits: list[ev.Event] = []
    for event in trace.events:
        if event.strand != ev.CALLER:
            waits = []
        elif isinstance(event, ev.Waiting):
            waits.append(event)
        elif isinstance(event, ev.Got):
            brief.update(waits)
    return brief
