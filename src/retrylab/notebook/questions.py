"""`predict`: a question, whose answer the next run shows."""

import ipywidgets
from markupsafe import Markup

from retrylab.course.model import Question
from retrylab.draw.markup import Figure, prose, render
from retrylab.hub import tracker
from retrylab.notebook import lookup
from retrylab.notebook.widgets import WidgetWithFallback, column, html_widget, plain, show

# Shift+Enter after a click on an answer runs the cell again. The same widget keeps that answer.
_asked: dict[str, tuple[Question, WidgetWithFallback]] = {}


def predict(name: str) -> WidgetWithFallback | Figure:
    """Ask one of a lesson's questions."""
    if note := lookup.note_if_dropped(name, "question"):
        return note
    question = lookup.find(name, Question)
    if name not in _asked or _asked[name][0] != question:  # its author may have edited it
        _asked[name] = question, _ask(name, question)
    return _asked[name][1]


def _ask(name: str, question: Question) -> WidgetWithFallback:
    heading = html_widget(Markup("<b>{}</b>").format(prose(question.text)))
    labels = [(plain(choice.text), index) for index, choice in enumerate(question.choices)]
    choices = ipywidgets.RadioButtons(options=labels, value=None, layout={"width": "auto"})
    answer = ipywidgets.HTML()
    choices.observe(lambda c: show(answer, reply(question, c["new"])), "value")
    choices.observe(lambda c: tracker.voted(name, question.choices[c["new"]]), "value")
    return WidgetWithFallback(column(heading, choices, answer), question_board(question))


def question_board(question: Question) -> Figure:
    panels = [reply(question, index) for index in range(len(question.choices))]
    body = render("question", question=question, panels=panels)
    choices = [f"- {choice.text}" for choice in question.choices]
    return Figure(body, "\n".join([question.text, *choices]), ("board",))


def reply(question: Question, index: int) -> Markup:
    return render("reply", choice=question.choices[index])
