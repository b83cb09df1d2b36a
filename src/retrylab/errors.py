"""Errors that are meant to be read by a learner."""


class LabError(Exception):
    """The lab cannot do what was asked. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback through our frames.
        return [str(self)]


class CellError(LabError):
    """The learner's code did not load. The message points at their own line."""
