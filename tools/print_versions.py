"""Name the Celery and the Python that a check is about to run on."""

import platform
from importlib.metadata import version

print(f"== Celery {version('celery')} on Python {platform.python_version()}")
