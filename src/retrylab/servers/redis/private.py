"""Find a `redis-server` program, fetching conda-forge's build once if there is none."""

import shutil

from retrylab.errors import LabError
from retrylab.servers import conda_forge


def find_redis() -> str:
    if on_path := shutil.which("redis-server"):
        return on_path
    try:
        return str(conda_forge.fetched("redis", "redis-server") / "bin" / "redis-server")
    except conda_forge.NotFetched as cause:
        raise LabError(
            f"There is no redis-server on PATH, and fetching one from conda-forge failed ({cause}):"
            " install Redis with your package manager. The lessons also run with"
            " `make learn-docker`."
        ) from cause
