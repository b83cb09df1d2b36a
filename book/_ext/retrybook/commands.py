"""The commands that get the course, with its repository's address where that is known."""

import re
import shlex

from retrylab.learner import remotes
from retrylab.learner.syllabus import Syllabus

# How a page names a clone, which serves where there is no address, as in the learner's copy.
A_CLONE = re.compile(r"(?P<repo>repo: )?/path/to/retrylab(?P<slim>/slim)?(  # your clone.*)?")
TEAMS_CLONE = "../team-edition"

INVITATION = """\
We are holding a hands-on workshop on Celery retries on DATE, in PLACE. Bring a laptop, with a \
checkout of OUR_PROJECT on it.

Please set up by the day before. You need git, make and Python 3.11 or newer, on Linux, macOS or \
WSL. Run this{where}:

    {set_up}

`make doctor` installs the course and runs `retrylab doctor`, which sends one task through a \
real worker. If it ends with "You are ready.", reply to say so. If not, it names the cause and the \
remedy. Try that, and if it still fails, send me all that it printed.

On the day, run this in the same folder:

    {learn}

Please do not read the lessons beforehand. You will be asked to predict what the code does."""


def with_address(markdown: str, syllabus: Syllabus) -> str:
    def addressed(clone: re.Match[str]) -> str:
        if clone["repo"]:
            return f"repo: {address}"
        source = remotes.for_pip(address)
        return f'"retrylab-slim @ {source}#subdirectory=slim"' if clone["slim"] else f'"{source}"'

    address = syllabus.address_of_retrylab
    return A_CLONE.sub(addressed, markdown) if address else markdown


def start(syllabus: Syllabus) -> str:
    lines = "\n".join([*_cloning(syllabus), _learn(syllabus)])
    return f"With Python 3.11 or newer, run this{_where(syllabus)}:\n\n```sh\n{lines}\n```"


def invitation(syllabus: Syllabus) -> str:
    set_up = "\n    ".join([*_cloning(syllabus), "make doctor"])
    pull = [f"git -C {TEAMS_CLONE} pull"] if syllabus.address_of_edition else []
    learn = "\n    ".join([*pull, _learn(syllabus)])
    text = INVITATION.format(where=_where(syllabus), set_up=set_up, learn=learn)
    return f"```text\n{text}\n```"


def _where(syllabus: Syllabus) -> str:
    return "" if syllabus.address_of_retrylab else " in your clone of Retry Lab"


def _cloning(syllabus: Syllabus) -> list[str]:
    ours, teams = syllabus.address_of_retrylab, syllabus.address_of_edition
    lines = [f"git clone {ours} retrylab", "cd retrylab"] if ours else []
    return lines + ([f"git clone {teams} {TEAMS_CLONE}"] if teams else [])


def _learn(syllabus: Syllabus) -> str:
    if syllabus.is_ours:
        return "make learn"
    if not syllabus.address_of_edition:
        return 'make learn ARGS="--course THE_FOLDER_OF_THIS_EDITION"'
    folder = f"{TEAMS_CLONE}/{remotes.place_in_repository(syllabus.folder)}".rstrip("/")
    arguments = shlex.join(["--course", folder]).replace("$", "$$")  # or make would expand it
    is_plain = not re.search(r'["$`!\\]', arguments)
    return "make learn ARGS=" + (f'"{arguments}"' if is_plain else shlex.quote(arguments))


def for_an_edition(syllabus: Syllabus) -> str:
    if syllabus.is_ours:
        return ""
    return (
        "**By themselves, the commands on this page give you all of Retry Lab.** For this edition,"
        " [start as the first page shows](welcome.md#start), or name its folder as"
        " [Teach it](team.md#teach-it) shows for Docker."
    )
