"""Find a `redis-server` program, fetching conda-forge's build once if there is none."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from retrylab.errors import LabError


def find_redis() -> str:
    return shutil.which("redis-server") or str(_cached_redis())


def _cached_redis() -> Path:
    prefix = user_cache_path("retrylab") / "redis"
    complete = prefix / "complete"
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            if not complete.exists():
                # In a thread, because a notebook's own event loop is already running.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(prefix)).result()
                complete.touch()
    except Exception as error:  # rattler's errors share no base class
        cause = str(error).partition("\n")[0]
        raise LabError(
            f"There is no redis-server on PATH, and fetching one from conda-forge failed ({cause}):"
            " install Redis with your package manager. The lessons also run with"
            " `make learn-docker`."
        ) from error
    return prefix / "bin" / "redis-server"


async def _install(prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["redis-server"], virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)
