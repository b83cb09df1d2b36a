"""The course installed from a wheel, with the checkout gone."""

import shutil
import subprocess
import sys

from _jupyter import running
from installs import as_installed_here

from retrylab.learner.syllabus import read_syllabus


def test_no_command_needs_a_checkout(checkout, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    uv = (sys.executable, "-m", "uv", "--quiet")
    run(*uv, "build", "--wheel", "--out-dir=dist", checkout)
    shutil.rmtree(checkout)
    [wheel] = tmp_path.glob("dist/*.whl")
    run(*uv, "venv", f"--python={sys.executable}", "env")
    install = (*uv, "pip", "install", "--python=env/bin/python", *as_installed_here(tmp_path))
    run(*install, wheel)

    retrylab = tmp_path / "env/bin/retrylab"
    assert "a private process" in run(retrylab, "doctor")
    assert "a container" in run(retrylab, "doctor", "--docker")
    with running([retrylab, "start", "--no-browser"], tmp_path) as start:
        assert start.jupyter().open_notebook().first_result() == "5"
    copied = sorted(path.name for path in tmp_path.glob("my-lessons/*.ipynb"))
    assert copied == sorted(page.path.name for page in read_syllabus().pages)

    offer = "from retrylab.notebook.review import *; print(offer_review('deploy/both-releases'))"
    assert "Pull request D" in run(tmp_path / "env/bin/python", "-c", offer)

    run(retrylab, "new", "edition")
    assert "No problems" in run(retrylab, "check", "edition")
    refused = subprocess.run([retrylab, "book", "edition"], cwd=tmp_path, capture_output=True)
    assert b"needs Jupyter Book" in refused.stderr
    run(*install, f"{wheel}[book]")
    run(retrylab, "book", "edition")
    assert (tmp_path / "edition/_build/html/notebooks/welcome-mail.html").is_file()
