"""The kinds of thing that a lesson's module defines. Exercises are in `retrylab.grading`."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from retrylab.errors import LabError
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.fields import expect, expect_texts, is_count, is_function, is_list, is_text

Setting = tuple[str, ...]  # one option of each toggle
Tone = Literal["good", "bad", "open", "plain"]


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """A lesson's length, facilitator's notes and symptoms. Each module has one, named `lesson`."""

    minutes: int  # an estimate, with the exercise
    show_live: str = ""
    wrong_predictions: str = ""
    discuss: str = ""
    cut_when_late: str = ""
    # What someone sees on call, and its cause, or its cause and the heading that explains it.
    # Text in `backticks` must occur in the notebook.
    symptoms: Mapping[str, str | tuple[str, str]] = field(default_factory=dict)
    # Questions, explorers and exercises that only earlier releases call, such as "what-it-does".
    dropped: Sequence[str] = ()

    def __post_init__(self) -> None:
        expect(
            self, "minutes", is_count(self.minutes), "a whole number, such as 15, with no quotes"
        )
        expect_texts(self, "show_live", "wrong_predictions", "discuss", "cut_when_late")
        told = self.symptoms
        are_texts = isinstance(told, Mapping) and all(
            is_text(seen) and (is_text(cause) or (is_list(cause, is_text) and len(cause) == 2))
            for seen, cause in told.items()
        )
        example = '{"What someone sees": "Its cause.", "Another": ("Its cause.", "A heading")}'
        expect(self, "symptoms", are_texts, f"a dict such as {example}")
        expect(self, "dropped", is_list(self.dropped, is_text), 'a list such as ["how-many"]')


@dataclass(frozen=True)
class Choice:
    text: str
    reply: str
    # A regular expression for what the folded result would show, were this choice right.
    # The tests look for it in the outputs that nbval checks.
    shows: str
    right: bool = False

    def __post_init__(self) -> None:
        expect_texts(self, "text", "reply", "shows")
        expect(self, "right", isinstance(self.right, bool), "True or False, with no quotes")
        try:
            re.compile(self.shows)
        except re.error as error:
            raise LabError(
                f"`shows={self.shows!r}` is not a regular expression: {error}."
            ) from None


@dataclass(frozen=True)
class Question:
    text: str
    choices: Sequence[Choice]
    # Lines of the notebook to show beside the choices, where their own cell would be out of view.
    code: str = ""

    def __post_init__(self) -> None:
        expect_texts(self, "text", "code")
        are_choices = is_list(self.choices, lambda each: isinstance(each, Choice))
        expect(self, "choices", are_choices, "a list of `Choice`")
        if (right := sum(choice.right for choice in self.choices)) != 1:
            raise LabError(f"The question has {right} choices with `right=True`, and needs one.")

    @property
    def answer(self) -> Choice:
        return next(choice for choice in self.choices if choice.right)


@dataclass(frozen=True)
class Outcome:
    text: str  # two or three words, for a cell of the grid
    tone: Tone = "plain"

    def __post_init__(self) -> None:
        expect_texts(self, "text")
        expect(self, "tone", self.tone in get_args(Tone), f"one of {list(get_args(Tone))}")


@dataclass(frozen=True)
class Explorer:
    toggles: Mapping[str, Sequence[str]]
    experiment: Callable[..., Experiment]  # takes one option of each toggle
    outcome: Callable[[Run], Outcome]  # reads the run, and never learns the setting
    # Much faster, for settings that leave `app` as it is and give no task an explicit name.
    share_workers: bool = False
    timeline: bool = True

    def __post_init__(self) -> None:
        has_labels = isinstance(self.toggles, Mapping) and is_list(list(self.toggles), is_text, 1)
        expect(self, "toggles", has_labels, 'a dict such as {"The CRM": ["Answers", "Fails"]}')
        for toggle, options in self.toggles.items():
            if not is_list(options, is_text, 1):
                raise LabError(f"The options of {toggle!r} must be a list of strings.")
        takes_a_setting = is_function(self.experiment, len(self.toggles))
        expect(self, "experiment", takes_a_setting, "a function with one argument for each toggle")
        expect(self, "outcome", is_function(self.outcome), "a function that takes the run")

    @property
    def settings(self) -> list[Setting]:
        return list(itertools.product(*self.toggles.values()))
