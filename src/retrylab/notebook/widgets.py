"""Outputs that are ipywidgets in a live notebook, and plain HTML everywhere else."""

from dataclasses import dataclass
from typing import Any

import ipywidgets
from markupsafe import Markup

from retrylab.draw.markup import Figure
from retrylab.notebook.live import styled

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass(repr=False)
class WidgetWithFallback:
    """An output with a widget for a live notebook, and plain HTML for the site and nbval."""

    widget: Any
    fallback: Figure

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {WIDGET_VIEW: self.widget._repr_mimebundle_()[WIDGET_VIEW], **styled(self.fallback)}


def plain(text: str) -> str:
    return text.replace("`", "")


def show(widget: Any, body: Markup) -> None:
    widget.value = Figure(body, "", ("board", "timeline", "widgets"))._repr_html_()


def column(*children: Any) -> Any:
    return ipywidgets.VBox(children).add_class("rl-live")
