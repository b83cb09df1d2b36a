"""Two timelines side by side, with the row at which they part marked."""

import itertools
import re
from collections.abc import Hashable

from markupsafe import Markup

from retrylab.draw.diagram import WIDTH
from retrylab.draw.markup import Figure
from retrylab.draw.row import Rank
from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.trace import events as ev
from retrylab.trace.text import printable

_SAME = "The rows do not differ"


def compare(
    before: Timeline, after: Timeline, labels: tuple[str, str] = ("Before", "After")
) -> Figure:
    """Draw two timelines side by side, and mark the first row in which they differ.

    Routine rows, line numbers, and the names and numbers of tasks do not count as differences.
    """
    stories = before, after
    if not all(isinstance(story, Timeline) for story in stories):
        raise LabError("compare takes two timelines, as in `compare(timeline(a), timeline(b))`.")
    if not isinstance(labels, tuple | list) or len(labels) != len(stories):
        raise LabError('compare takes two labels, as in `labels=("Broken", "Repaired")`.')
    told = [_told(story) for story in stories]
    pairs = zip(*(rows.values() for rows in told), strict=False)
    same = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
    indexes = [list(rows) for rows in told]
    partings = [each[same : same + 1] for each in indexes]  # empty for a side that has ended

    # Both sides fold the same rows above the mark, so that the marks are level.
    diagrams = [story.diagram(WIDTH // 2 - 4) for story in stories]
    alone = [diagram.select(pin).rows for diagram, pin in zip(diagrams, partings, strict=True)]
    folded = {n for n in range(same) for side in (0, 1) if indexes[side][n] not in alone[side]}

    pictures, heading, texts = [], [], []
    for story, label, diagram, own, pin in zip(
        stories, labels, diagrams, indexes, partings, strict=True
    ):
        chosen = diagram.select(pin, barred={own[n] for n in folded})
        names = {"label": label, "task_id": story.task_id}
        names["title"] = story.title if any(partings) else _SAME
        pictures.append(diagram.markup(chosen, pin[0] if pin else None, **names))
        heading.append(f"  {label}: {diagram.rows[pin[0]].text if pin else 'nothing more happens'}")
        texts.append(f"\n{label}: {story!r}")
    heading = ["They part at:", *heading] if any(partings) else [f"{_SAME}."]
    body = Markup('<div class="rl-pair">\n{}\n{}\n</div>').format(*pictures)
    return Figure(body, printable("\n".join([*heading, *texts])), ("timeline",))


def _told(story: Timeline) -> dict[int, Hashable]:
    """Return, by index, what each row that is not routine says."""
    tasks = {sent.task.rpartition(".")[2] for sent in story.trace.of(ev.Published)}
    name = re.compile(rf"\b(?:{'|'.join(map(re.escape, tasks))})(?: #\d+|(?=[(,:]))| as #\d+")
    return {
        index: (row.source, row.target, row.tone, name.sub("", row.text))
        for index, row in enumerate(story.rows)
        if row.rank is not Rank.routine or row.tone == "bad"
    }
