"""Add the working tree to the course's list of editions."""

import json
from pathlib import Path

from retrylab.learner.contents import course_contents
from retrylab.learner.manifest import EDITIONS, read_editions
from retrylab.learner.syllabus import Syllabus, read_syllabus
from retrylab.learner.working_copy import fingerprints


def add_edition(syllabus: Syllabus, listing: Path = EDITIONS) -> None:
    if not listing.exists():
        listing.write_text('{"format": 1, "editions": []}')
    last = [{}, *read_editions(listing)][-1]
    if changed := fingerprints(course_contents(syllabus)).items() - last.items():
        content = json.loads(listing.read_bytes())
        content["editions"].append(dict(sorted(changed)))
        listing.write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    add_edition(read_syllabus())
