"""`predict`: a question that records a guess, and the reply once a run has shown the answer."""

import re
from typing import Any

import ipywidgets
from markupsafe import Markup

from retrylab.course.model import Question
from retrylab.draw.markup import Figure, prose, render
from retrylab.hub import tracker
from retrylab.notebook import lookup
from retrylab.notebook.live import LiveNote, printed_since
from retrylab.notebook.widgets import WidgetWithFallback, plain

STYLES = ("board", "question")


class Prediction:
    """A question in a live notebook, and the learner's guess."""

    def __init__(self, name: str, question: Question) -> None:
        self.question = question
        self.is_answered = False  # by a run
        labels = [(plain(choice.text), index) for index, choice in enumerate(question.choices)]
        self._choices = ipywidgets.RadioButtons(options=labels, value=None)
        self._choices.observe(lambda c: tracker.voted(name, question.choices[c["new"]]), "value")
        self._choices.observe(lambda _: self._acknowledge(), "value")
        self._status = ipywidgets.HTML(
            _html(Markup("<small>Guess, then run the next cell.</small>"))
        )
        parts = [ipywidgets.HTML(_html(Markup("<b>{}</b>").format(prose(question.text))))]
        parts += [self._choices, self._status]
        if question.code:
            parts.append(ipywidgets.HTML(_html(render("excerpt", source=question.code))))
        widget = ipywidgets.Box(parts).add_class("rl-ask")
        text = "\n".join([question.text, *(f"- {choice.text}" for choice in question.choices)])
        figure = Figure(render("question", question=question), text, STYLES)
        self.output = WidgetWithFallback(widget, figure)

    @property
    def reply(self) -> Markup:
        """What to say of the guess, if there is one."""
        if self._choices.value is None:
            return Markup()
        choice = self.question.choices[self._choices.value]
        return Markup(_html(render("reply", question=self.question, choice=choice)))

    def _acknowledge(self) -> None:
        recorded = Markup("<small>Your guess is recorded. Run the next cell to see.</small>")
        self._status.value = self.reply if self.is_answered else _html(recorded)


class Predictions:
    """A kernel's questions. It watches the cells that run while the latest is unanswered."""

    def __init__(self) -> None:
        self._by_name: dict[str, Prediction] = {}
        self._open: Prediction | None = None
        self._first_cell: int | None = None
        self._note: LiveNote | None = None

    def ask(self, name: str, question: Question) -> Prediction:
        # A cell that runs again keeps its guess, unless the question's author has edited it.
        if name not in self._by_name or self._by_name[name].question != question:
            self._by_name[name] = Prediction(name, question)
        self._open, self._first_cell, self._note = self._by_name[name], None, None
        return self._open

    def before_cell(self, _: object) -> None:
        self._note = LiveNote() if self._open else None  # so that the reply is above the output

    def after_cell(self, result: Any) -> None:
        if not (self._open and self._note and result.execution_count):
            return
        self._first_cell = self._first_cell or result.execution_count
        if re.search(self._open.question.answer.shows, printed_since(self._first_cell)):
            self._open.is_answered = True
            self._note.show(self._open.reply)
            self._open = None


predictions = Predictions()


def predict(name: str) -> WidgetWithFallback | Figure:
    """Ask one of a lesson's questions."""
    if note := lookup.note_if_dropped(name, "question"):
        return note
    return predictions.ask(name, lookup.find(name, Question)).output


def _html(body: Markup) -> str:
    return Figure(body, "", STYLES)._repr_html_()
