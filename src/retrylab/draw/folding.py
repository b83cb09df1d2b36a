"""Choose the rows that a timeline opens with, and count the rest."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from retrylab.draw.description import Context
from retrylab.draw.names import counted, grouped, seconds
from retrylab.draw.row import Rank, Row
from retrylab.trace import events as ev

T = TypeVar("T")

ALIKE = 3  # this many attempts or rows of one kind are a repeat
GAP_HEIGHT = 24  # as in timeline.css
SPARE_HEIGHT = 50  # that only the outline of a story may use, so that a reply fits above most
MOST_TRIED = 100  # of each sort of candidate, since few of them can fit
REPEATS_IN_TEXT = 60  # rows in a run, past which the text form folds them too
HANDLED_IN_TEXT = 5


def kind_of(text: str) -> str:
    """Return a text without the values that differ between repeats: numbers, URLs and strings."""
    return " ".join(re.sub(r"'[^']*'|\([^()]*\)|\S*[\d/]\S*", "", text[:200]).split())


def kinds_first(items: Iterable[T], kind: Callable[[T], object]) -> list[T]:
    """Put the first item of each kind before all the others."""
    kinds = grouped(items, kind)
    return [first for first, *_ in kinds] + [item for _, *rest in kinds for item in rest]


def _kind(row: Row) -> object:
    if row.starts and row.attempt:
        return row.attempt.message.task
    return type(row.event), row.source, row.target, row.tone, kind_of(row.text)


@dataclass(frozen=True)
class Selection:
    """The indexes of the rows in view, and of those among them that show their quoted lines."""

    rows: frozenset[int] = frozenset()
    quoted: frozenset[int] = frozenset()


class Folding:
    def __init__(self, context: Context) -> None:
        rows = self.rows = context.rows
        self._alike_exceptions = context.handled_again
        self._ranks = [Rank.fault if row.tone == "bad" else row.rank for row in rows]
        self._kinds = [_kind(row) for row in rows]
        self._starts = {row.attempt: index for index, row in enumerate(rows) if row.starts}
        # The rows of an attempt are folded together. Any other row stands alone.
        self._units = grouped(range(len(rows)), lambda index: rows[index].attempt or index)
        self._repeats = set(self._find_repeats())
        weights = (
            ALIKE if row.starts or row.tone == "bad" else row.rank >= Rank.story or row.is_handled
            for row in rows
        )
        self._weight_before = [0, *itertools.accumulate(weights)]

    def _shape(self, unit: list[int]) -> Hashable:
        return frozenset(self._kinds[i] for i in unit if self._ranks[i] >= Rank.story)

    def _find_repeats(self) -> Iterator[int]:
        """Yield the rows that say again what an earlier attempt or row has said."""
        for alike in grouped(self._units, self._shape):
            if len(alike) >= ALIKE:
                # The last attempt stays, to show how and when the story ends.
                repeated = (unit for unit in alike[1:] if unit is not self._units[-1])
                yield from itertools.chain.from_iterable(repeated)
        for unit in self._units:
            others = (index for index in unit if not self.rows[index].is_handled)
            for same in grouped(others, lambda index: self._kinds[index]):
                yield from same[1:-1] if len(same) > ALIKE else ()

    def select(
        self,
        budget: int,
        height: Callable[[Row, bool], int],
        pinned: Collection[int] = (),
        barred: Collection[int] = (),
    ) -> Selection:
        """Take rows in order of importance while they fit. `height` is given a row and `quoted`."""
        rows, ranks, chosen = self.rows, self._ranks, Selection()
        height_of = functools.cache(lambda index, quoted: height(rows[index], quoted))

        def take(indexes: Iterable[int], spare: int = SPARE_HEIGHT, quote: bool = False) -> bool:
            nonlocal chosen
            new = set(indexes).difference(barred)
            new |= {self._starts.get(rows[i].attempt, i) for i in new}
            quoted = {i for i in new if quote or not self._reads_without_quotes(i)}
            trial = Selection(chosen.rows | new, chosen.quoted | quoted)
            if len(trial.rows) > MOST_TRIED:
                return False
            total = sum(height_of(i, i in trial.quoted) for i in trial.rows)
            if fits := total + GAP_HEIGHT * len(self.gaps(trial.rows)) <= budget - spare:
                chosen = trial
            return fits

        def in_view(indexes: Iterable[int]) -> list[int]:
            attempts = {None, *(rows[i].attempt for i in chosen.rows)}
            return [index for index in sorted(indexes) if rows[index].attempt in attempts]

        take(pinned, spare=0, quote=True)
        told = {i for i, rank in enumerate(ranks) if rank >= Rank.story}
        story = told - self._repeats
        if take(story):
            # Other tasks are worth more than details, and further retries are worth less.
            take(i for i in told if not ((by := rows[i].attempt) and by.message.retries))
            details = in_view(i for i, rank in enumerate(ranks) if rank is Rank.detail)
            # Later kinds first: how an attempt ends says more than how it begins.
            for same in reversed(grouped(details, lambda i: type(rows[i].event))):
                take(same)
            # Above a pinned row, quotes on one side of a pair would put the other out of line.
            take((i for i in chosen.rows if i > max(pinned, default=-1)), quote=True)
            return chosen

        # An attempt still reads without the exception that it caught, and without its Retry.
        caught = {i for i in story if isinstance(rows[i].event, ev.Raised | ev.Caught)}
        outline = {i for i in story if rows[i].tone != "good"}
        outline -= {i for i in caught if ranks[i] is Rank.story}
        if not take(outline, spare=0):
            for index in self._essentials()[:MOST_TRIED]:
                take([index], spare=0)
            for unit in kinds_first(self._units, self._shape)[:MOST_TRIED]:
                take(outline.intersection(unit))
            last_words = {rows[i].target or rows[i].source: i for i in sorted(outline)}
            for index in reversed(last_words.values()):
                if all(self._kinds[index] != self._kinds[i] for i in chosen.rows):
                    take([index], spare=0)
            for index in in_view(outline)[:MOST_TRIED]:
                take([index], spare=0)
        for index in in_view(story - outline)[:MOST_TRIED]:
            take([index], spare=0 if index == min(caught, default=None) else SPARE_HEIGHT)
        return chosen

    def _reads_without_quotes(self, index: int) -> bool:
        is_retry = getattr(self.rows[index].event, "is_retry", False)
        return self._ranks[index] is Rank.story and not is_retry

    def _essentials(self) -> list[int]:
        """Return the first messages, a fault of each kind, and what became of the workers."""
        rows = self.rows

        def cause(index: int) -> object:
            return type(rows[index].event), getattr(rows[index].event, "kind", "")

        faults = (i for i, rank in enumerate(self._ranks) if rank is Rank.fault)
        firsts = [first for first, *_ in grouped(faults, lambda index: self._kinds[index])]
        marked = [i for i in firsts if rows[i].tone == "bad"]
        errors = [i for i in firsts if isinstance(rows[i].event, ev.Raised) and i not in marked]
        others = [first for first, *_ in grouped(firsts, cause)]
        changes = grouped((i for i, row in enumerate(rows) if row.tone in ("turn", "open")), cause)
        first_attempt = next((unit for unit in self._units if rows[unit[0]].attempt), [])
        sent = [i for i in first_attempt if isinstance(rows[i].event, ev.Published)][:2]
        # Wordings can differ without end, so each cause comes before a second wording.
        worst = kinds_first([*marked, *errors], cause)
        outage = [i for i, row in enumerate(rows) if isinstance(row.event, ev.Outage)][:4]
        return [0, *outage, *worst, *sent, *others, *(first for first, *_ in changes)]

    def gaps(self, shown: Iterable[int]) -> list[range]:
        """Return the runs of folded rows that hold enough to be marked in the picture."""
        edges, before = [-1, *sorted(shown), len(self.rows)], self._weight_before
        runs = (range(last + 1, following) for last, following in itertools.pairwise(edges))
        return [run for run in runs if before[run.stop] - before[run.start] >= ALIKE]

    def gaps_in_text(self) -> Iterator[range]:
        """Yield the long runs of repeats, and of handled exceptions, that the text form folds."""

        def least(index: int) -> int:
            if index in self._repeats:
                return REPEATS_IN_TEXT
            return HANDLED_IN_TEXT if self.rows[index].is_handled else 0

        for shortest, (first, *rest) in itertools.groupby(range(len(self.rows)), least):
            if shortest and len(rest) >= shortest:
                yield range(first, rest[-1] + 1)

    def count(self, indexes: Collection[int]) -> str:
        """Say what these folded rows hold, such as "2 more attempts, retrying in 2 s, 4 s"."""
        counts: Counter[str] = Counter()
        delays = []
        for index in indexes:
            row = self.rows[index]
            counts["more attempt"] += row.starts
            if isinstance(row.event, ev.Published) and row.event.retries:
                delays.append(seconds(row.event.delay))
            else:
                counts["more message"] += isinstance(row.event, ev.Published)
            if row.is_handled and isinstance(row.event, ev.Raised):
                counts["handled exception"] += 1 + self._alike_exceptions.get(row.event, 0)
            if row.attempt and row.event is row.attempt.ending is not None and row.tone != "bad":
                counts["failure"] += not row.attempt.ended_well
            counts["fault"] += row.tone == "bad"
        nouns = ("more attempt", "more message", "handled exception", "failure", "fault")
        parts = [counted(counts[noun], noun) for noun in nouns if counts[noun]]
        if delays:
            listed = delays if len(delays) <= 5 else [*delays[:2], "…", delays[-1]]
            same = len(set(delays)) == 1
            parts.append(f"retrying in {delays[0] if same else ', '.join(listed)}")
        return ", ".join(parts) or counted(len(indexes), "more row")
