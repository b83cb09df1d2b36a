"""From a fresh clone of HEAD to the first result, on a PATH with no Redis."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from _jupyter import running
from _lesson import ROOT

AIM_SECONDS = 30


def learn(clone: Path, settings: dict[str, str]) -> Iterator[str]:
    """Do as a new learner does, and name each step as it ends."""
    installed = clone.exists()
    if not installed:
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        yield "git clone"
    command = ["make", "learn", f"PYTHON={Path(sys.executable).resolve()}", "ARGS=--no-browser"]
    with running(command, clone, settings) as make:
        if not installed:
            make.printed("-m pip install")
            yield "make a virtual environment"
            make.printed("uv pip install")
            yield "install uv"
        make.printed("Your lessons are in")
        yield "copy the lessons" if installed else "install the course, copy the lessons"
        jupyter = make.jupyter()
        yield "find Redis, start JupyterLab"
        notebook = jupyter.open_notebook()
        notebook.run("pass")
        yield "start a kernel"
        assert notebook.first_result() == "5"
        yield "start the lab and a worker, get a result"


def profile(title: str, clone: Path, settings: dict[str, str]) -> float:
    print(title)
    started = last = time.monotonic()
    for step in learn(clone, settings):
        now = time.monotonic()
        print(f"{now - last:6.1f} s  {step}", flush=True)
        last = now
    print(f"{last - started:6.1f} s  in all\n")
    return last - started


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (scratch / "bin").mkdir()
        for program in ("make", "touch"):
            (scratch / "bin" / program).symlink_to(str(shutil.which(program)))
        settings = {
            "PATH": str(scratch / "bin"),
            "MAKEFLAGS": "",
            "XDG_CACHE_HOME": str(scratch / "cache"),
            **{f"{tool}_CACHE_DIR": str(scratch / tool) for tool in ("PIP", "UV", "RATTLER")},
        }
        cold = profile("Fresh clone, cold caches", scratch / "first clone", settings)
        profile("Fresh clone, warm caches", scratch / "second clone", settings)
        profile("Starting again", scratch / "second clone", settings)
    print(f"Cold start: {cold:.1f} s. The aim is {AIM_SECONDS} s.")


if __name__ == "__main__":
    main()
