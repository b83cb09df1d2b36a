"""Notes for someone at a live notebook, such as progress. They depend on the machine."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from IPython import display as ipython
from IPython.core.getipython import get_ipython
from markupsafe import Markup

from retrylab.draw.markup import Figure

# A recording leaves outputs with this metadata out of the stored notebooks.
LIVE_ONLY = {"retrylab": "live"}


class LiveNote:
    def __init__(self) -> None:
        # Empty at first, then updated: nbval compares outputs as they are first displayed.
        display: Any = ipython.display
        self._handle = display({}, raw=True, metadata=LIVE_ONLY, display_id=True)

    def show(self, html: Markup) -> None:
        self._handle.update({"text/html": str(html)} if html else {}, raw=True, metadata=LIVE_ONLY)


def live_notice() -> Callable[[str], None]:
    note = LiveNote()
    return lambda text: note.show(Markup("<small>{}</small>").format(text) if text else Markup())


def styled(figure: Figure) -> dict[str, str]:
    """Return a figure's HTML and text. Show its CSS in a note, so no stored output holds it."""
    # Once in every cell: JupyterLab unloads those that are out of view.
    LiveNote().show(figure.style)
    return {"text/html": figure.html, "text/plain": figure.text}


@contextlib.contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each of `total` things is done."""
    note = LiveNote()
    counts = iter(range(total + 1))
    bar = Markup('<progress value="{0}" max="{1}"></progress> {0} of {1} {2} run on a worker')

    def advance() -> None:
        note.show(bar.format(next(counts), total, what))

    advance()
    try:
        yield advance
    finally:
        note.show(Markup())


class CellOutput:
    """Made as a cell starts, it gives the text that the cell has shown or raised."""

    def __init__(self) -> None:
        shell: Any = get_ipython()
        self._history = shell.history_manager.outputs
        # IPython files a cell's prints and its displays under neighbouring counts.
        self._counts = range(shell.execution_count - 1, shell.execution_count + 2)
        self._earlier = set(map(id, self._outputs()))

    def _outputs(self) -> list[Any]:
        return [output for count in self._counts for output in self._history.get(count, [])]

    def text(self, error: BaseException | None) -> str:
        bundles = (output.bundle for output in self._outputs() if id(output) not in self._earlier)
        texts = ["".join(each.get("stream") or each.get("text/plain", "")) for each in bundles]
        texts += [f"{type(error).__name__}: {error}"] if error else []
        return "\n".join(filter(None, texts))
