"""Run notebooks on a real worker and store their outputs: `make record`, or name some."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat

from retrylab.errors import LabError
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.team.recording import keep_unchanged, run


def record(path: Path) -> Path:
    stored = nbformat.read(path, as_version=4)
    try:
        fresh, _ = run(stored, path.parent)
    except LabError as error:
        raise SystemExit(f"{path.name}: {error}") from error
    keep_unchanged(stored, fresh)
    nbformat.write(fresh, path)
    return path


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]] or sorted(NOTEBOOKS.glob("*.ipynb"))
    with ProcessPoolExecutor(2) as pool:
        for recorded in pool.map(record, paths):
            print("recorded", recorded.name)
