"""Retry Lab: run Celery tasks on a real worker, and see what they did."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from retrylab.notebook import explore, load_ipython_extension, plot, predict, timeline

__all__ = ["explore", "load_ipython_extension", "plot", "predict", "real_worker", "timeline"]


def __getattr__(name: str) -> Any:
    # On demand, because the worker and the audit import this package and must not load Jupyter.
    if name not in __all__:
        raise AttributeError(f"module 'retrylab' has no attribute {name!r}")
    if name == "real_worker":
        from retrylab.lab.project.real_worker import real_worker

        return real_worker
    from retrylab import notebook

    return getattr(notebook, name)
