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
from retrylab.learner.files import write_atomically
from retrylab.learner.fingerprint import Fingerprints
from retrylab.learner.shipped import SHIPPED
from retrylab.learner.state import STATE_FOLDER, read_state

FORMAT = 1
RELEASES = Path(__file__).with_name("releases.json")


@dataclass
class Manifest:
    release: int = 0  # from `release_number`, or 0 if the copy has no manifest yet
    originals: Fingerprints = field(default_factory=dict)

    @property
    def is_newer(self) -> bool:
        """Whether a later release than the installed one has used the copy."""
        return self.release > installed_release()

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


def save_manifest(manifest: Manifest, copy: Path) -> None:
    """Write a copy's manifest, and note in it that this release has used the copy."""
    manifest.release = max(manifest.release, installed_release())
    content = json.dumps(manifest.as_json(), indent=2, sort_keys=True)
    write_atomically(content.encode(), manifest_file(copy))


def identify_originals(
    found: Mapping[str, str | None], manifest: Manifest, latest: Fingerprints
) -> Fingerprints:
    """Work out which original each file came from, given the fingerprints that are in the copy."""
    releases: list[Fingerprints] = [*json.loads(RELEASES.read_bytes()).values(), latest]
    if manifest.release:
        # A file that a manifest does not list may be the learner's own, with a new file's name.
        unlisted = dict.fromkeys(latest, "")
    else:
        # The release that most files match. Of equals the oldest, because a needless notice is
        # better than a missed correction.
        unlisted = latest | max(releases, key=lambda each: len(each.items() & found.items()))
    known = {item for each in (manifest.originals, *releases) for item in each.items()}
    return unlisted | manifest.originals | dict(known & found.items())
