"""What a learner uses in a notebook."""

from retrylab.draw.plot import plot
from retrylab.notebook.magics import load_ipython_extension
from retrylab.notebook.widgets import explore, predict
from retrylab.testing.timeline import timeline

__all__ = ["explore", "load_ipython_extension", "plot", "predict", "timeline"]
