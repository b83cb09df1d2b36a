import os
import shutil
import subprocess
from pathlib import Path

import pytest

from retrylab.errors import LabError
from retrylab.learner.containers import build_image, require_docker

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session", autouse=True)
def image():
    """The course's image. Only a machine with no engine may skip, and CI may not."""
    try:
        require_docker()
    except LabError as error:
        if os.environ.get("CI") or "compose" in str(error):
            raise
        pytest.skip(f"NO CONTAINER WAS TESTED. {error}")
    return build_image()


@pytest.fixture
def checkout(tmp_path):
    """What a fresh clone would hold, with this working tree's changes."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    clone = tmp_path / "a clone"
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    return clone
