"""A state diagram that has only the states and the changes that a trace shows.

PENDING lies across the top. Beneath it are two columns, with the final states on the right.
Arrows keep to the gaps between the boxes, so none passes through one.
"""

import itertools
from dataclasses import dataclass

from retrylab.draw.markup import Figure, render
from retrylab.draw.names import counted
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

NO_RECORD = "PENDING"
PENDING_RECORD = "own PENDING"  # a task can store that word too, with update_state
MEANINGS = {
    NO_RECORD: "the backend has no record of the id",
    "STARTED": "an attempt began",
    "RETRY": "a retry was sent",
    "SUCCESS": "the task returned",
    "FAILURE": "an error ended it",
    "REVOKED": "it was called off",
}
CUSTOM = "a custom state"

# In the SVG's own units.
WIDTH, BOX_WIDTH, BOX_HEIGHT = 380, 124, 46
LEFT, RIGHT = 30, 226  # where each column begins
FIRST_ROW, ROW_HEIGHT = 112, 72
MARGIN = 4
RIGHTWARDS, DOWN, LEFTWARDS, UP = 0, 90, 180, 270


@dataclass(frozen=True)
class Box:
    state: str
    x: int
    y: int
    width: int = BOX_WIDTH

    @property
    def final(self) -> bool:
        return self.state in ev.READY_STATES

    @property
    def meaning(self) -> str:
        return MEANINGS.get(self.state, CUSTOM)

    @property
    def centre(self) -> int:
        return self.x + self.width // 2

    @property
    def middle(self) -> int:
        return self.y + BOX_HEIGHT // 2

    @property
    def bottom(self) -> int:
        return self.y + BOX_HEIGHT

    @property
    def inner_side(self) -> int:
        return self.x if self.final else self.x + self.width

    @property
    def outer_side(self) -> int:
        return self.x + self.width if self.final else self.x

    @property
    def outwards(self) -> int:
        return 1 if self.final else -1


@dataclass(frozen=True)
class Arrow:
    path: str
    tip: tuple[int, int]
    heading: int
    removal: bool = False


def states(trace: Trace) -> Figure:
    histories = _histories(trace)
    changes = {pair for history in histories for pair in itertools.pairwise(history)}
    boxes = _boxes({state for history in histories for state in history})
    pairs = [
        (source, target)
        for source, target in itertools.permutations(boxes, 2)
        if (source.state, target.state) in changes
    ]
    title = f"The states of {counted(len(histories), 'task')}"
    lines = []
    for box in boxes:
        lines.append(f"{box.state}{' (final)' if box.final else ''}: {box.meaning}")
        if targets := [target.state for source, target in pairs if source is box]:
            lines.append(f"  -> {', '.join(targets)}")
    body = render(
        "states",
        title=title,
        lines=lines,
        no_record=boxes[0],
        records=boxes[1:],
        arrows=[_arrow(source, target) for source, target in pairs],
        width=WIDTH,
        box_height=BOX_HEIGHT,
        top=FIRST_ROW,
        bottom=max(box.bottom for box in boxes),
    )
    return Figure(body, "\n".join([title, *lines]), ("states",))


def _histories(trace: Trace) -> list[list[str]]:
    """Return each task's states in order, leaving out repeats and dropped writes."""
    seen = {task_id: [NO_RECORD] for task_id in [*trace.tasks, *trace.unsent]}
    for event in trace.events:
        match event:
            case ev.Wrote(stored=True) if event.task_id in seen:
                history = seen[event.task_id]
                if not event.as_reply:
                    _note_expiry(history, event.previous_state)
                history.append(PENDING_RECORD if event.state == NO_RECORD else event.state)
            case ev.Forgot() if event.task_id in seen:
                seen[event.task_id].append(NO_RECORD)
    for task_id, stored in trace.backend.items():
        if task_id in seen:
            _note_expiry(seen[task_id], stored.state)
    return [[state for state, _ in itertools.groupby(history)] for history in seen.values()]


def _note_expiry(history: list[str], state_read: str) -> None:
    """Add an expiry to a history if a read found no record. No event reports an expiry."""
    if state_read == NO_RECORD and history[-1] != PENDING_RECORD:
        history.append(NO_RECORD)


def _boxes(seen: set[str]) -> list[Box]:
    """Place a box for each state, in an order that does not depend on which task ran first."""
    custom = sorted(seen - MEANINGS.keys())
    columns = {LEFT: ["STARTED", *custom, "RETRY"], RIGHT: ["SUCCESS", "FAILURE", "REVOKED"]}
    boxes = [Box(NO_RECORD, MARGIN, MARGIN, WIDTH - 2 * MARGIN)]
    for x, column in columns.items():
        shown = [state for state in column if state in seen]
        boxes += [Box(state, x, FIRST_ROW + row * ROW_HEIGHT) for row, state in enumerate(shown)]
    return boxes


def _arrow(source: Box, target: Box) -> Arrow:
    if source.state == NO_RECORD:
        return _first_write(source, target)
    if target.state == NO_RECORD:
        return _removal(source, target)
    if source.x != target.x:
        return _across(source, target)
    if abs(source.y - target.y) == ROW_HEIGHT:
        return _to_a_neighbour(source, target)
    return _round_the_outside(source, target)


def _first_write(source: Box, target: Box) -> Arrow:
    if target.y == FIRST_ROW:
        tip = target.centre, target.y
        return Arrow(f"M{target.centre} {source.bottom}V{target.y}", tip, DOWN)
    # Down the gap between the columns, and in above the arrows that cross it.
    gap = target.inner_side - 22 * target.outwards
    x, y = target.inner_side, target.y + 10
    path = f"M{gap} {source.bottom}V{y - 10}q0 10 {10 * target.outwards} 10H{x}"
    return Arrow(path, (x, y), RIGHTWARDS if target.final else LEFTWARDS)


def _removal(source: Box, target: Box) -> Arrow:
    turn = 8 * source.outwards
    x = source.outer_side + 16 * source.outwards
    # Drawn from the tip, so that the dashes of arrows that share this line fall together.
    path = f"M{x} {target.bottom}V{source.middle - 8}q0 8 {-turn} 8H{source.outer_side}"
    return Arrow(path, (x, target.bottom), UP, removal=True)


def _across(source: Box, target: Box) -> Arrow:
    lower = 14 if source.final else 2  # so that the two directions keep apart
    start, x, y = source.middle + lower, target.inner_side, target.middle + lower
    gap = (source.inner_side + x) // 2
    path = f"M{source.inner_side} {start}C{gap} {start} {gap} {y} {x - 10 * target.outwards} {y}"
    return Arrow(f"{path}H{x}", (x, y), RIGHTWARDS if target.final else LEFTWARDS)


def _to_a_neighbour(source: Box, target: Box) -> Arrow:
    if source.y < target.y:
        x = source.centre - 16
        return Arrow(f"M{x} {source.bottom}V{target.y}", (x, target.y), DOWN)
    x = source.centre + 16
    return Arrow(f"M{x} {source.y}V{target.bottom}", (x, target.bottom), UP)


def _round_the_outside(source: Box, target: Box) -> Arrow:
    offset = -12 if source.y < target.y else 12
    reach = (24 if source.y < target.y else 11) * source.outwards
    x, y = target.outer_side, target.middle + offset
    path = f"M{x} {source.middle - offset}h{reach}V{y}H{x}"
    return Arrow(path, (x, y), LEFTWARDS if target.final else RIGHTWARDS)
