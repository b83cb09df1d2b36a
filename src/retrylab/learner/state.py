"""Find a learner's copy by its `.retrylab` folder, and read the JSON files in that."""

import json
from pathlib import Path

from retrylab.errors import LabError

# This folder marks a learner's copy, so deleting a file in it only starts that file afresh.
STATE_FOLDER = ".retrylab"
DEFAULT_FOLDER = "my-lessons"


def find_copy(start: Path) -> Path | None:
    """Find the learner's copy that `start` lies in, if any."""
    start = start.resolve()
    return next((path for path in (start, *start.parents) if (path / STATE_FOLDER).is_dir()), None)


def read_state(path: Path, empty: dict[str, object], if_newer: str) -> object:
    """Parse a state file. Return `empty` if there is none, and None if it is not JSON.

    A file whose format is newer than that of `empty` is an error, which ends with `if_newer`.
    """
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return empty
    except OSError as error:
        raise LabError(f"Cannot read {path} ({error.strerror}); check its permissions.") from error
    except (ValueError, RecursionError):
        return None
    match content, empty:
        case {"format": int(found)}, {"format": int(known)} if found > known:
            raise LabError(f"{path} comes from a newer Retry Lab and was left as it is{if_newer}.")
    return content


def choose_folder(named: Path | None) -> Path:
    """Pick the named folder, else the copy around the working directory, else the default."""
    return (named or find_copy(Path.cwd()) or Path(DEFAULT_FOLDER)).resolve()


def require_copy(folder: Path) -> None:
    if not (folder / STATE_FOLDER).is_dir():
        raise LabError(
            f"{folder} holds no copy of the lessons; name the folder that does, "
            "or make one with `retrylab start`."
        )
