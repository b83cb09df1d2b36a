"""Rows and sentences for the database: writes, commits and rollbacks."""

from retrylab.draw.description import Context, Description, describes
from retrylab.draw.row import Lane, Rank, Row, lane_of
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

NAMED_WRITES = 3  # the rest of a transaction's are counted

# The row, the replay's sentence, and how much the row matters.
_OUTCOMES: dict[ev.DatabaseOutcome, tuple[str, str, Rank]] = {
    "autocommit": ("{}, committed at once", "runs {}, which is committed at once", Rank.story),
    "uncommitted": ("{}, in a transaction", "runs {}, in a transaction", Rank.detail),
    "no effect": ("{} changes no row", "runs {}, which changes no row", Rank.detail),
    "commit": ("COMMIT saves {}", "commits, which saves {}", Rank.story),
    "rollback": ("ROLLBACK undoes {}", "rolls back, which undoes {}", Rank.fault),
    "savepoint rollback": (
        "ROLLBACK to a savepoint undoes {}",
        "rolls back to a savepoint, which undoes {}",
        Rank.fault,
    ),
}


@describes(ev.DatabaseChange)
def _changed(event: ev.DatabaseChange, attempt: Attempt | None, _: Context) -> Description | None:
    # The row goes where it first happened, with the count that is recorded at the attempt's end.
    if event.times > 1 or not (attempt or event.strand == ev.CALLER):
        return None
    changes = attempt.of(ev.DatabaseChange) if attempt else [event]
    times = max(each.times for each in changes if each.key == event.key)
    repeats = f" ({times:,} times in this attempt)" if times > 1 else ""
    more = len(event.writes) - NAMED_WRITES
    writes = ", ".join(event.writes[:NAMED_WRITES]) + (f" and {more} more" if more > 0 else "")
    drawn, told, rank = _OUTCOMES[event.how]
    if any("rollback" in each.how and event.writes[0] in each.writes for each in changes):
        rank = max(rank, Rank.story)  # a write that is undone stays in view
    row = Row(lane_of(event), Lane.database, drawn.format(writes) + repeats, rank=rank)
    row.tone = "bad" if rank is Rank.fault else ""
    who = event.within or ("The task" if attempt else "The caller")
    return Description(row, f"{who} {told.format(writes)}{repeats}")
