"""Which original each file of a copy came from.

A copy's `.retrylab/manifest.json` holds the fingerprint of each file's original, and the newest
release that has used the copy. `releases.json` holds the fingerprints of past releases, for a copy
that has no manifest: 0.1.0 wrote none, and a learner may delete a damaged one.
"""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from retrylab.errors import LabError
from retrylab.learner.fingerprint import Fingerprints
from retrylab.learner.shipped import SHIPPED
from retrylab.learner.state import STATE_FOLDER, read_state

FORMAT = 1
RELEASES = Path(__file__).with_name("releases.json")


@dataclass
class Manifest:
    release: int = 0  # from `release_number`, or 0 if the copy has no manifest yet
    originals: Fingerprints = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        # 0.2.0 reads `edition`, and updates nothing when that is above its own 32.
        return {"format": FORMAT, "edition": self.release, "originals": self.originals}


def release_number(version: str) -> int:
    """Turn a version into a number that sorts as versions do: 1.2.3 is 1,002,003."""
    parsed = Version(version)
    return (parsed.major * 1000 + parsed.minor) * 1000 + parsed.micro


def installed_release() -> int:
    # Not from the package's metadata, which a pull leaves stale in an editable install.
    project = tomllib.loads((SHIPPED / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return release_number(project["version"])


def manifest_file(copy: Path) -> Path:
    return copy / STATE_FOLDER / "manifest.json"


def read_manifest(copy: Path) -> Manifest:
    """Read a copy's manifest, which is empty if the copy has none."""
    path = manifest_file(copy)
    match read_state(path, Manifest().as_json(), "; upgrade to get corrections"):
        case {"format": 1, "edition": int(release), "originals": dict(originals)} if all(
            isinstance(value, str) for value in originals.values()
        ):
            return Manifest(release, originals)
    raise LabError(f"{path} is damaged; delete it and run `retrylab copy` to get corrections.")


def past_releases() -> list[Fingerprints]:
    """Read the fingerprints of each past release's files, oldest first."""
    return list(json.loads(RELEASES.read_bytes()).values())


def likely_originals(found: Mapping[str, str | None], releases: list[Fingerprints]) -> Fingerprints:
    """Pick the release that most of the files in `found` still match."""
    # The oldest of equals, because a needless notice is better than a missed correction.
    return max(releases, key=lambda release: len(release.items() & found.items()))
