"""The replay: a run, one step at a time, on a picture of the caller, broker, worker and backend."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from retrylab.draw.description import Context
from retrylab.draw.markup import Figure, highlighted_lines, render
from retrylab.draw.names import counted
from retrylab.draw.problems import first_few
from retrylab.draw.row import Lane, Row
from retrylab.draw.scene import Chip, Scene
from retrylab.limits import REPLAY_STEPS
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

SHORT_RUN = 10  # sentences
SENTENCES_PER_STEP = 3
LISTED_LINES = 12  # of the task's source, so that a step fits on a laptop's screen


@dataclass(frozen=True)
class _Sentence:
    event: ev.Event
    text: str
    row: Row | None
    arrow: str
    is_fault: bool

    def leads_to(self, event: ev.Event) -> bool:
        """Whether the sentence about `event` belongs in the same step.

        A step ends at a fault, at a wait, and when something leaves the worker. The caller's
        `get()` goes with the send before it, or with the write that it reads.
        """
        if self.is_fault or (self.row and self.row.waits):
            return False
        match self.event, event:
            case ev.Published(strand=ev.CALLER), ev.Waiting(strand=ev.CALLER):
                return True
            case ev.Wrote(task_id=written), ev.Got(strand=ev.CALLER, task_ids=read):
                return written in read
        stays = not self.row or self.row.target in (None, Lane.worker)
        return stays and event.strand == self.event.strand not in (ev.CALLER, ev.WORKER)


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
        lines = list(enumerate(highlighted_lines(self.started.source), self.started.first_line))
        centred = self.line - self.started.first_line - LISTED_LINES // 2
        return lines[max(0, min(centred, len(lines) - LISTED_LINES)) :][:LISTED_LINES]


def replay(context: Context, title: str) -> Figure:
    trace, moments = context.trace, list(_moments(context))
    width = max(16, *(len(part) + 2 for part in moments[0].parts))
    text = [title]
    for number, moment in enumerate(moments, 1):
        text.append(f"{number:>2}. {moment.sentence}")
        filled = {part: "; ".join(map(str, chips)) for part, chips in moment.parts.items() if chips}
        text += (f"      {part + ':':<{width}}{chips}" for part, chips in filled.items())
    workers = [(w, context.names.whose(w), trace.processes_of(w)) for w in trace.workers]
    workers, named = workers or [("", "", 0)], context.names.by_arguments
    body = render("replay", title=title, moments=moments, workers=workers, named=named)
    return Figure(body, "\n".join(text), ("board", "replay"))


def _moments(context: Context) -> Iterator[Moment]:
    trace, names = context.trace, context.names
    scene = Scene(trace, names)
    shown = next(iter(trace.attempts), None)

    def moment(sentence: str, arrow: str = "", tone: str = "") -> Moment:
        started, line = (shown.of(ev.Started)[0], scene.line_of(shown)) if shown else (None, 0)
        return Moment(names.without_ids(sentence), scene.parts(), arrow, tone, started, line or 0)

    steps = _steps(context)
    ends = {step[-1].event: step for step in steps[:REPLAY_STEPS]}
    for event in trace.events:
        attempt, told = trace.deliveries.get(event.strand), context.descriptions.get(event)
        scene.apply(event, attempt, told.row if told else None)
        if attempt and told and scene.line_of(attempt) is not None:
            shown = attempt
        if step := ends.get(event):
            arrows = " ".join(part.arrow for part in step if part.arrow)
            yield moment(" ".join(p.text for p in step), arrows, "bad" if step[-1].is_fault else "")
    left_out = len(steps) - REPLAY_STEPS
    ending = [f"{counted(left_out, 'step')} left out."] if left_out > 0 else []
    unfinished = [f"{row.text}." for row in context.rows if row.tone != "skip" and not row.event]
    if unfinished or trace.problem:
        ending += ["It stops here:", *first_few(unfinished), trace.problem or ""]
        yield moment(" ".join(ending).strip(), tone="open")
    else:
        yield moment(" ".join([*ending, "Nothing is left to do."]))


def _steps(context: Context) -> list[list[_Sentence]]:
    """Group the sentences into steps. In a short run, each is a step of its own."""
    sentences = list(_sentences(context))
    steps: list[list[_Sentence]] = []
    for sentence in sentences:
        has_room = len(sentences) > SHORT_RUN and steps and len(steps[-1]) < SENTENCES_PER_STEP
        if has_room and steps[-1][-1].leads_to(sentence.event):
            steps[-1].append(sentence)
        else:
            steps.append([sentence])
    return steps


def _sentences(context: Context) -> Iterator[_Sentence]:
    needless = _needless_waits(context.trace)
    for event, told in context.descriptions.items():
        text, row = told.sentence, told.row
        if row and not text:
            attempt = context.trace.deliveries.get(event.strand)
            who = context.names.attempts[attempt] if attempt else f"the {row.source.name}"
            text = f"In {who}: {row.text}"
        if text and event not in needless:
            is_fault = row and row.tone == "bad" if told.is_fault is None else told.is_fault
            yield _Sentence(event, f"{text}.", row, told.arrow, bool(is_fault))


def _needless_waits(trace: Trace) -> set[ev.Event]:
    """Return the caller's calls of `get()` that repeat one, or end before anything else happens."""
    needless: set[ev.Event] = set()
    waits: list[ev.Event] = []
    is_waiting = False
    for event in trace.events:
        if event.strand != ev.CALLER:
            waits = []
        elif isinstance(event, ev.Waiting):
            waits.append(event)
            needless.update([event] if is_waiting else [])
            is_waiting = True
        elif isinstance(event, ev.Got | ev.Published):
            needless.update(waits if isinstance(event, ev.Got) else [])
            is_waiting = False
    return needless
