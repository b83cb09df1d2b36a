"""`predict`: a question that records a guess, and the reply once a run has shown the answer."""

import re
from typing import Any

import ipywidgets
from markupsafe import Markup

from retrylab.course.model import Question
from retrylab.draw.markup import Figure, prose, render
from retrylab.hub import tracker
from retrylab.notebook import lookup
from retrylab.notebook.live import CellOutput, LiveNote
from retrylab.notebook.widgets import WidgetWithFallback, plain

STYLES = ("board", "question")


class Prediction:
    """A question in a live notebook, and the learner's guess."""

    def __init__(self, name: str, question: Question) -> None:
        self.question = question
        self.is_answered = False  # by a run
        self._outputs: list[str] = []
        self._reply = Markup()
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

    def reply_after(self, output: str) -> Markup:
        """Take in a cell's output. If the answer has been shown, return the guess's reply."""
        self._outputs = [output] if self.is_answered else [*self._outputs, output]
        if not re.search(self.question.answer.shows, "\n".join(self._outputs)):
            return Markup()
        if not self.is_answered:
            self.is_answered, self._status.value = True, ""
            self._reply = self._reply_to_choice(is_guess=True)
        return self._reply

    def _reply_to_choice(self, is_guess: bool) -> Markup:
        if self._choices.value is None:
            return Markup()
        choice = self.question.choices[self._choices.value]
        body = render("reply", question=self.question, choice=choice, is_guess=is_guess)
        return Markup(_html(body))

    def _acknowledge(self) -> None:
        recorded = _html(Markup("<small>Your guess is recorded. Run the next cell to see.</small>"))
        self._status.value = self._reply_to_choice(is_guess=False) if self.is_answered else recorded


class Predictions:
    """A kernel's questions. Each cell's output goes to the latest, until that is answered."""

    def __init__(self) -> None:
        self._by_name: dict[str, Prediction] = {}
        self._by_answering_cell: dict[str, Prediction] = {}
        self._latest: Prediction | None = None
        self._listening: tuple[Prediction, LiveNote, CellOutput] | None = None

    def ask(self, name: str, question: Question) -> Prediction:
        # A cell that runs again keeps its guess, unless the question's author has edited it.
        if name not in self._by_name or self._by_name[name].question != question:
            self._by_name[name] = Prediction(name, question)
        self._latest, self._listening = self._by_name[name], None
        return self._latest

    def before_cell(self, cell: Any) -> None:
        unanswered = self._latest if self._latest and not self._latest.is_answered else None
        # A cell that answered an earlier question may print what would also answer this one.
        prediction = self._by_answering_cell.get(cell.cell_id, unanswered)
        # The note is made now, so that the reply is above the output.
        self._listening = (prediction, LiveNote(), CellOutput()) if prediction else None

    def after_cell(self, result: Any) -> None:
        if self._listening:
            prediction, note, output = self._listening
            note.show(prediction.reply_after(output.text(result.error_in_exec)))
            if prediction.is_answered and result.info.cell_id:
                self._by_answering_cell[result.info.cell_id] = prediction


predictions = Predictions()


def predict(name: str) -> WidgetWithFallback | Figure:
    """Ask one of a lesson's questions."""
    if note := lookup.note_if_dropped(name, "question"):
        return note
    return predictions.ask(name, lookup.find(name, Question)).output


def _html(body: Markup) -> str:
    return Figure(body, "", STYLES)._repr_html_()
