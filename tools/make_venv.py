"""Make the Makefile's environment, or say why the course cannot run before anything is made.

Any Python 3 may be running this, so it uses no newer syntax.
"""

import argparse
import os
import re
import subprocess
import sys

OLDEST_PYTHON = (3, 11)
OLDEST_CELERY = (5, 2, 7)

OLD_PYTHON = "Retry Lab needs Python 3.11 or newer; name one, as in `make learn PYTHON=python3.12`."
OLD_CELERY = "Retry Lab needs Celery 5.2.7 or newer; use `CELERY=5.2.7`."
NO_PYTHON_311 = """\
Celery 5.2 needs Python 3.11, and %s is %d.%d. Nothing was installed. Do one of these:
  Install Python 3.11, and name it:  make learn CELERY=5.2.7 PYTHON=/path/to/python3.11
  Use only Docker:  CELERY=5.2.7 docker compose -f docker/compose.yaml up --build
  Take the next Celery:  make learn CELERY=5.3.6"""
NOT_OURS = "Celery 5.2 needs Python 3.11, which %s does not have. Delete it, or name another VENV."


def is_python_311(command):
    # Being on PATH is not enough: pyenv has a python3.11 there even when it is switched off.
    check = [command, "-c", "import sys; sys.exit(sys.version_info[:2] != (3, 11))"]
    try:
        return subprocess.call(check, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def choose_python(celery, named):
    running = sys.version_info[:2]
    # Celery 5.2 calls entry_points().get, which Python 3.12 removed.
    if celery[:2] == (5, 2) and running != (3, 11):
        if named or not is_python_311("python3.11"):
            sys.exit(NO_PYTHON_311 % (named or "python3", running[0], running[1]))
        print("Celery 5.2 needs Python 3.11, so this uses the python3.11 on your PATH.")
        return "python3.11"
    if running < OLDEST_PYTHON:
        sys.exit(OLD_PYTHON)
    return sys.executable


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv")
    parser.add_argument("--celery", default="")
    parser.add_argument("--named-python", default="", help="the user's choice, if they made one")
    args = parser.parse_args()

    celery = tuple(int(number) for number in re.findall(r"\d+", args.celery))
    is_a_series = args.celery.endswith("*")
    if celery and celery < OLDEST_CELERY[: len(celery) if is_a_series else None]:
        sys.exit(OLD_CELERY)
    command = [choose_python(celery, args.named_python), "-m", "venv", args.venv]

    exists = os.path.exists(os.path.join(args.venv, "pyvenv.cfg"))
    if exists and celery[:2] == (5, 2) and not is_python_311(args.venv + "/bin/python"):
        if args.venv != ".venvs/celery-" + args.celery:
            sys.exit(NOT_OURS % args.venv)
        print("Making", args.venv, "again, on Python 3.11.")
        command.append("--clear")
    sys.stdout.flush()
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
