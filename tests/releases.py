"""What each release really made for its users, as archives in learner/released/.

Run this file after adding an archive: it writes the fingerprints in learner/releases.json.
"""

import json
import tarfile
from pathlib import Path

from retrylab.learner.fingerprint import fingerprints
from retrylab.learner.manifest import RELEASES

FOLDER = Path(__file__).parent / "learner/released"
VERSIONS = sorted(
    (path.name.removeprefix("copy-").removesuffix(".tar.gz") for path in FOLDER.glob("copy-*")),
    key=lambda version: [int(part) for part in version.split(".")],
)


def unpack(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def files_of(version):
    """Read the course's files in that release's copy, by their paths."""
    with tarfile.open(FOLDER / f"copy-{version}.tar.gz") as archive:
        return {
            Path(member.name).as_posix(): archive.extractfile(member).read()
            for member in archive
            if member.isfile() and ".retrylab" not in Path(member.name).parts
        }


def released_fingerprints():
    return {version: fingerprints(files_of(version)) for version in VERSIONS}


if __name__ == "__main__":
    RELEASES.write_text(json.dumps(released_fingerprints(), indent=1) + "\n")
