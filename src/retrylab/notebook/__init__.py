"""What a learner uses in a notebook."""

from retrylab.draw.plot import plot
from retrylab.lab.timelines import timeline
from retrylab.notebook.magics import load_ipython_extension
from retrylab.notebook.widgets import explore, predict

__all__ = ["explore", "load_ipython_extension", "plot", "predict", "timeline"]
