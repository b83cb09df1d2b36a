"""What a learner uses in a notebook."""

from retrylab.notebook.explorers import explore
from retrylab.notebook.magics import load_ipython_extension
from retrylab.notebook.questions import predict

__all__ = ["explore", "load_ipython_extension", "predict"]
