"""What a learner uses in a notebook."""

from retrylab.notebook.magics import load_ipython_extension
from retrylab.notebook.widgets import explore, predict

__all__ = ["explore", "load_ipython_extension", "predict"]
