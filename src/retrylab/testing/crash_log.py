"""Read the effects that one run of a crash test logged: its steps, and its copy's waits."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from json import loads
from typing import Any

from retrylab.record.real_time import RealTime
from retrylab.trace.crash import ANY_TABLE, KILLS, Effect, Place, Step

Entry = dict[str, Any]  # as `Stepper._log` wrote it
PROMPT_SECONDS = 0.3  # for a copy to notice that a lock is free


@dataclass
class Call:
    """A thread's effect, with its end and any repeats that followed as the thread polled."""

    entries: list[Entry]
    first_seen: float  # by the caller's clock. The entries have the worker's
    next_at: float | None = None  # when the thread began a different effect

    @property
    def name(self) -> str:
        return str(self.entries[0]["call"])

    def waiting_for(self) -> float:
        """Return how long it is known to have been inside this effect, or polling, so far."""
        if not self.entries[1:]:
            return RealTime.monotonic() - self.first_seen
        polls = [entry["at"] for entry in self.entries if entry["kind"] == "repeat"]
        return polls[-1] - self.entries[0]["at"] if polls else 0

    @property
    def times(self) -> list[float]:
        """The times of its start, its polls and its end."""
        times = [entry["at"] for entry in self.entries]
        return times if times[1:] or self.next_at is None else [*times, self.next_at]

    def ended_by(self, moment: float) -> bool:
        """Say whether it was over by this moment, or as soon after as it could have noticed."""
        times, polls = self.times, any(entry["kind"] == "repeat" for entry in self.entries)
        interval = max(b - a for a, b in itertools.pairwise(times)) if polls else 0
        return bool(times[1:]) and times[-1] <= moment + interval + PROMPT_SECONDS


class EffectLog:
    def __init__(self, client: Any, key: str) -> None:
        self._client, self._key = client, key
        self._entries: list[Entry] = []
        self._latest: dict[tuple[str, int], Call] = {}  # by strand and thread

    def read(self) -> None:
        for text in self._client.lrange(self._key, len(self._entries), -1):
            self._entries.append(entry := loads(text))
            last = self._latest.get(thread := (entry["strand"], entry["thread"]))
            if entry["kind"] == "begin":
                self._latest[thread] = Call([entry], RealTime.monotonic())
                if last:
                    last.next_at = entry["at"]
            elif last:
                last.entries.append(entry)

    def close(self) -> None:
        self.read()
        self._client.delete(self._key)

    def latest_calls(self, strand: str) -> list[Call]:
        return [call for (each, _), call in self._latest.items() if each == strand]

    def last_heard_of(self, strands: Collection[str]) -> float:
        return max((each["at"] for each in self._entries if each["strand"] in strands), default=0)

    def _effects(self) -> Iterator[Entry]:
        return (entry for entry in self._entries if "effect" in entry)

    def steps(self) -> dict[Step, Effect]:
        """Return each step with the effect that ends it, one attempt after another."""
        visits, by_strand = Counter[str](), defaultdict(list)
        for entry in self._effects():
            visits[call := entry["call"]] += 1
            effect, previous = Effect(*entry["effect"]), entry["previous"]
            places = Place(*entry["place"]), previous and Place(*previous)
            step = Step(*places, effect.what, call, visits[call])
            by_strand[entry["strand"]].append((step, effect))
        return dict(itertools.chain(*by_strand.values()))

    def written(self) -> set[str]:
        """Return the keys and tables that any effect may have changed."""
        effects = (Effect(*entry["effect"]) for entry in self._effects())
        return {name for effect in effects if not effect.only_reads for name in effect.touches}

    def sources(self) -> Iterator[tuple[str, int, str]]:
        """Yield the file, number and text of each line of the functions that have steps."""
        for entry in self._effects():
            yield from ((entry["place"][0], *line) for line in entry.get("source", ()))


def planned_runs(
    steps: Mapping[Step, Effect], faults: Sequence[str], written: set[str]
) -> list[tuple[Step, str]]:
    """Pair steps with faults. A step at which a fault cannot matter becomes part of the next."""
    runs = []
    left_out: dict[str, Step] = {}  # for each fault, the first since its last run
    for (step, effect), fault in itertools.product(steps.items(), faults):
        if _can_matter(fault, effect, written):
            runs.append((replace(step, previous=left_out.pop(fault, step).previous), fault))
        else:
            left_out.setdefault(fault, step)
    return runs


def _can_matter(fault: str, effect: Effect, written: set[str]) -> bool:
    """Say whether a fault before this effect can differ from the same fault after it.

    A read changes nothing, so a kill cannot. A copy can, if it changes what is read.
    """
    if not effect.only_reads:
        return True
    reads_a_table = any(name.startswith("table ") for name in effect.touches)
    may_change = not written.isdisjoint(effect.touches) or (reads_a_table and ANY_TABLE in written)
    return may_change and fault not in KILLS
