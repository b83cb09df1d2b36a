"""The kinds of thing that a lesson's module defines. Exercises are in `retrylab.grading`."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from retrylab.trace.experiment import Experiment, Run

Setting = tuple[str, ...]  # one option of each toggle


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """For the workshop and the symptom index. Each module has one, named `lesson`."""

    minutes: int  # an estimate, with the exercise
    show_live: str = ""
    wrong_predictions: str = ""
    discuss: str = ""
    cut_when_late: str = ""
    # What someone sees on call, and its cause. Text in `backticks` must occur in the notebook.
    symptoms: Mapping[str, str] = field(default_factory=dict)
    # Questions, explorers and exercises that only earlier editions call, such as "what-it-does".
    dropped: Sequence[str] = ()

    def mistakes(self) -> Iterator[tuple[str, str]]:
        """Each field that a team's module has filled wrongly, and what it should hold."""
        if type(self.minutes) is not int or self.minutes < 1:
            yield "minutes", "a whole number, such as 15, with no quotes"
        for note in ("show_live", "wrong_predictions", "discuss", "cut_when_late"):
            if not isinstance(getattr(self, note), str):
                yield note, "one text"
        if not isinstance(self.symptoms, Mapping) or not are_texts(
            [*self.symptoms, *self.symptoms.values()]
        ):
            yield "symptoms", 'a dict such as {"What someone sees": "Its cause."}'
        if not are_texts(self.dropped):
            yield "dropped", 'a list of names, such as ["how-many"]'


def are_texts(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


@dataclass(frozen=True)
class Choice:
    text: str
    reply: str
    # A regular expression for what the folded result would show, were this choice right.
    # The tests look for it in the outputs that nbval checks.
    shows: str
    right: bool = False


@dataclass(frozen=True)
class Question:
    text: str
    choices: Sequence[Choice]


@dataclass(frozen=True)
class Outcome:
    text: str  # two or three words, for a cell of the grid
    tone: Literal["good", "bad", "open", "plain"] = "plain"


@dataclass(frozen=True)
class Explorer:
    toggles: Mapping[str, Sequence[str]]
    experiment: Callable[..., Experiment]  # takes one option of each toggle
    outcome: Callable[[Run], Outcome]  # reads the run, and never learns the setting
    # Much faster, for settings that leave `app` as it is and give no task an explicit name.
    share_workers: bool = False
    timeline: bool = True

    @property
    def settings(self) -> list[Setting]:
        return list(itertools.product(*self.toggles.values()))
