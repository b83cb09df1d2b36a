"""Which original each file of a copy came from.

`editions.json` lists the editions of the course, oldest first, each as the fingerprints that it
changed. An edition's number is its place in that list. A copy's `.retrylab/manifest.json` holds
the highest edition that it has met, and the fingerprint of each file's original.
"""

import json
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from retrylab.errors import LabError
from retrylab.learner.progress import STATE_FOLDER

FORMAT = 1
EDITIONS = Path(__file__).with_name("editions.json")

Fingerprints = dict[str, str]  # by the file's path in a copy


@dataclass
class Manifest:
    edition: int = 0
    originals: Fingerprints = field(default_factory=dict)

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **vars(self)}, indent=2, sort_keys=True).encode()


def manifest_file(copy: Path) -> Path:
    return copy / STATE_FOLDER / "manifest.json"


def read_manifest(copy: Path) -> Manifest:
    """An empty one for a copy that has none."""
    path = manifest_file(copy)
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return Manifest()
    except OSError as error:
        raise LabError(f"Cannot read {path} ({error.strerror}); check its permissions.") from error
    except (ValueError, RecursionError):
        content = None

    match content:
        case {"format": int(version)} if version > FORMAT:
            raise LabError(f"{path} comes from a newer Retry Lab; upgrade to get corrections.")
        case {"format": 1, "edition": int(edition), "originals": dict(originals)} if all(
            isinstance(value, str) for value in originals.values()
        ):
            return Manifest(edition, originals)
    raise LabError(f"{path} is damaged; delete it and run `retrylab copy` to get corrections.")


def read_editions(path: Path = EDITIONS) -> list[Fingerprints]:
    """Each edition in full, oldest first."""
    return list(accumulate(json.loads(path.read_bytes())["editions"], operator.or_))


def likely_originals(found: Mapping[str, str | None], editions: list[Fingerprints]) -> Fingerprints:
    """For files that no manifest lists: the edition that most of the copy still matches."""
    # The oldest of equals, because a needless notice is better than a missed correction.
    return max(editions, key=lambda edition: len(edition.items() & found.items()), default={})
