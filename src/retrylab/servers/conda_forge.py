"""Fetch a program from conda-forge, once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from platformdirs import user_cache_path

from retrylab.notices import notice


class NotFetched(Exception):
    """The package could not be installed. The text is the cause, in one line."""


def fetched(name: str, package: str, prefix: Path | None = None) -> Path:
    """Install a package unless it is there, by default in the user's cache. Return its folder."""
    prefix = prefix or user_cache_path("retrylab") / name
    complete = prefix / "complete"
    if complete.exists():
        return prefix
    from filelock import FileLock  # slow to import, and every worker imports this module

    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            if not complete.exists():
                _install_with_progress(package, prefix)
                complete.touch()
    except Exception as error:  # rattler's errors share no base class
        raise NotFetched(str(error).partition("\n")[0]) from error
    return prefix


def _install_with_progress(package: str, prefix: Path) -> None:
    downloads: list[int] = []  # the bytes so far of each
    # In a thread, because a notebook's own event loop is already running.
    with notice() as say, ThreadPoolExecutor(1) as thread:
        job = thread.submit(asyncio.run, _install(package, prefix, downloads))
        while not job.done():
            so_far = f"{sum(downloads) / 1e6:.0f} MB so far"
            say(f"Fetching {package.split()[0]} from conda-forge, this once: {so_far}.")
            wait([job], timeout=0.25)
        job.result()


async def _install(package: str, prefix: Path, downloads: list[int]) -> None:
    import rattler
    from rattler.install import InstallerReporter

    class Counting(InstallerReporter):
        def on_download_start(self, cache_entry: int) -> int:
            downloads.append(0)
            return len(downloads) - 1

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            downloads[download_idx] = progress

    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
    counting = Counting()  # type: ignore[abstract]  # the other methods may do nothing
    await rattler.install(packages, prefix, show_progress=False, reporter=counting)
