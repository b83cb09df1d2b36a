"""Make the Makefile's environment, or say why the course cannot run before anything is made.

Any Python 3 may be running this, so it uses no newer syntax.
"""

import argparse
import os
import re
import subprocess
import sys

OLDEST_PYTHON = (3, 11)
NEWEST_PYTHON = (3, 15)  # the last that constraints.txt has wheels for
OLDEST_CELERY = (5, 2, 7)

OLD_PYTHON = "Retry Lab needs Python 3.11 or newer; name one, as in `make learn PYTHON=python3.12`."
OLD_CELERY = "Retry Lab needs Celery 5.2.7 or newer; use `CELERY=5.2.7`."
NO_PYTHON_311 = """\
Celery 5.2 needs Python 3.11, and %s is %d.%d. Nothing was installed. Do one of these:
  Install Python 3.11, and name it:  make learn CELERY=5.2.7 PYTHON=/path/to/python3.11
  Use only Docker:  CELERY=5.2.7 docker compose -f docker/compose.yaml up --build
  Take the next Celery:  make learn CELERY=5.3.6"""
TOO_NEW = """\
Retry Lab is tested on Python 3.11 to 3.%d, and %s is %d.%d. Nothing was installed. Do one of these:
  Install a tested Python, and name it:  make learn PYTHON=/path/to/python3
  Use only Docker:  docker compose -f docker/compose.yaml up --build
  Take the newest release of every dependency, untested:  make learn NEWEST=1"""
NOT_OURS = "Celery 5.2 needs Python 3.11, which %s does not have. Delete it, or name another VENV."


def is_python(command, minor):
    # Being on PATH is not enough: pyenv has a python3.11 there even when it is switched off.
    check = [command, "-c", "import sys; sys.exit(sys.version_info[:2] != (3, " + str(minor) + "))"]
    try:
        return subprocess.call(check, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def choose_python(celery, named, may_be_untested):
    running = sys.version_info[:2]
    # Celery 5.2 calls entry_points().get, which Python 3.12 removed.
    if celery[:2] == (5, 2) and running != (3, 11):
        if named or not is_python("python3.11", 11):
            sys.exit(NO_PYTHON_311 % (named or "python3", running[0], running[1]))
        print("Celery 5.2 needs Python 3.11, so this uses the python3.11 on your PATH.")
        return "python3.11"
    if running < OLDEST_PYTHON:
        sys.exit(OLD_PYTHON)
    if running > NEWEST_PYTHON and not may_be_untested:
        for minor in () if named else range(NEWEST_PYTHON[1], OLDEST_PYTHON[1] - 1, -1):
            command = "python3." + str(minor)
            if is_python(command, minor):
                print("python3 is too new for the course, so this uses", command, "on your PATH.")
                return command
        sys.exit(TOO_NEW % (NEWEST_PYTHON[1], named or "python3", running[0], running[1]))
    return sys.executable


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv")
    parser.add_argument("--celery", default="")
    parser.add_argument("--named-python", default="", help="the user's choice, if they made one")
    parser.add_argument("--untested-python", action="store_true", help="allow a newer Python")
    args = parser.parse_args()

    celery = tuple(int(number) for number in re.findall(r"\d+", args.celery))
    is_a_series = args.celery.endswith("*")
    if celery and celery < OLDEST_CELERY[: len(celery) if is_a_series else None]:
        sys.exit(OLD_CELERY)
    python = choose_python(celery, args.named_python, args.untested_python)
    command = [python, "-m", "venv", args.venv]

    exists = os.path.exists(os.path.join(args.venv, "pyvenv.cfg"))
    if exists and celery[:2] == (5, 2) and not is_python(args.venv + "/bin/python", 11):
        if args.venv != ".venvs/celery-" + args.celery:
            sys.exit(NOT_OURS % args.venv)
        print("Making", args.venv, "again, on Python 3.11.")
        command.append("--clear")
    sys.stdout.flush()
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
