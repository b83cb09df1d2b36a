"""Add the working tree, or each commit that is named, to the course's list of editions."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from retrylab.learner.manifest import EDITIONS, read_editions
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.learner.working_copy import course_contents, fingerprints


def add_edition(course: Path, listing: Path = EDITIONS) -> None:
    if not listing.exists():
        listing.write_text('{"format": 1, "editions": []}')
    last = [{}, *read_editions(listing)][-1]
    if changed := fingerprints(course_contents(course)).items() - last.items():
        content = json.loads(listing.read_bytes())
        content["editions"].append(dict(sorted(changed)))
        listing.write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    for commit in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            command = ["git", "archive", commit, "notebooks", "book"]
            archive = subprocess.check_output(command, cwd=NOTEBOOKS.parent)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            add_edition(Path(folder, "notebooks"))
    if not sys.argv[1:]:
        add_edition(NOTEBOOKS)
