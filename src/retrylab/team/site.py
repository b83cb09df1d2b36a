"""`retrylab book`: build an edition's site, from our pages and its choice of lessons."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from retrylab.errors import LabError
from retrylab.learner.files import write_atomically
from retrylab.learner.shipped import SHIPPED
from retrylab.learner.syllabus import Syllabus
from retrylab.learner.symptoms import symptoms_of
from retrylab.team.digest import is_checked

SITE = Path("_build/html")
OUR_MARK = Path("_static/excerpts.js")  # no other Sphinx site has it
BOOK_PACKAGES = ("jupyter_book", "sphinx_sitemap", "sphinxext", "tinycss2")
JUPYTER_BOOK = "from jupyter_book.cli.main import main; main()"


def build_site(syllabus: Syllabus) -> list[str]:
    """Replace the edition's site with a new one, and return Sphinx's warnings."""
    site = syllabus.folder / SITE
    _require_readiness(syllabus, site)
    with tempfile.TemporaryDirectory(prefix="retrylab-book-") as temporary:
        source = Path(temporary).resolve()
        _lay_out(syllabus, source)
        done = subprocess.run(
            [sys.executable, "-P", "-c", JUPYTER_BOOK, "build", "-q", source],
            env=os.environ | {"RETRYLAB_COURSE": str(syllabus.folder), "NO_COLOR": "1"},
            capture_output=True,
            errors="backslashreplace",
        )
        said = re.sub(r"\x1b\[[\d;]*m", "", done.stderr).replace(f"{source}{os.sep}", "")
        if done.returncode:
            raise LabError(f"Jupyter Book could not build the site.\n{said}")
        try:
            if site.exists():  # or a lesson that is now left out would stay published
                shutil.rmtree(site)
            shutil.copytree(source / SITE, site)
        except OSError as error:
            raise LabError(f"Cannot write {site} ({error}).") from error
    return [_in_plain_words(line) for line in said.splitlines() if re.search("WARNING|ERROR", line)]


def _in_plain_words(warning: str) -> str:
    """MyST-NB gives line 2 of the third cell as line 30002."""
    warning = re.sub(r"\.ipynb:(\d+)\d{4}:", r".ipynb, cell \1:", warning)
    warning = warning.replace("'myst' cross-reference target not found", "a link leads nowhere")
    return re.sub(r"WARNING: | \[[\w.]+\]$", "", warning)


def _require_readiness(syllabus: Syllabus, site: Path) -> None:
    if not all(map(importlib.util.find_spec, BOOK_PACKAGES)):
        raise LabError(
            "Building a site needs Jupyter Book and its extensions; run `make setup` in your clone "
            "of Retry Lab, or "
            "`pip install 'jupyter-book>=1.0.4,<2' sphinx-sitemap sphinxext-opengraph tinycss2`."
        )
    for lesson in syllabus.lessons:
        symptoms_of(lesson)  # a module's fault is told here in a sentence, and not by Sphinx
    for lesson in syllabus.own_lessons:
        if not is_checked(lesson):
            raise LabError(
                f"notebooks/{lesson.path.name} has not passed a check since it, its module, its "
                "repairs or a file beside it last changed; run `retrylab check` first, so that the "
                "site shows a real run."
            )
    if any(site.glob("*")) and not (site / OUR_MARK).is_file():
        raise LabError(f"{site} holds something other than this course's site; move that first.")


def _lay_out(syllabus: Syllabus, source: Path) -> None:
    for folder in ("book", "docker"):
        shutil.copytree(SHIPPED / folder, source / folder)
    for file in ("_config.yml", "_toc.yml"):
        shutil.copy(SHIPPED / file, source)
    for page in syllabus.pages:
        write_atomically(page.path.read_bytes(), source / "notebooks" / page.path.name)
