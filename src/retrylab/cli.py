"""The `retrylab` command. Each subcommand imports its own code, so the audit loads no lab."""

import argparse
import io
import signal
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from retrylab import HAS_COURSE, require_course
from retrylab.audit import command as audit
from retrylab.errors import LabError, blame_dependency

LEARNER_COMMANDS = ("start", "progress", "route", "copy", "fresh")
TEAM_COMMANDS = ("new", "check", "book")
COURSE_COMMANDS = (*LEARNER_COMMANDS, *TEAM_COMMANDS)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error is
    args = _parser().parse_args(arguments)
    try:
        if args.command in COURSE_COMMANDS:
            require_course(f"retrylab {args.command}")
        if sys.platform == "win32" and args.run in (_start, _doctor, _trace, _check):
            remedy = "the course in WSL, or wholly in Docker Compose" if HAS_COURSE else "it in WSL"
            raise LabError(f"Celery's worker does not run on native Windows; run {remedy}.")
        try:
            return int(args.run(args))
        except (ImportError, AttributeError) as error:
            blame_dependency(error)
            raise
    except LabError as error:
        print(f"retrylab: {error}", file=sys.stderr)
        return 2 if args.command == "trace" else 1  # for `trace`, 1 means that it found a problem
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="retrylab", description="A hands-on course on Celery's results and retries."
    )
    installed = "retrylab" if HAS_COURSE else "retrylab-slim"
    parser.add_argument("--version", action="version", version=f"{installed} {version(installed)}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    course_only = "" if HAS_COURSE else " (needs the full course)"
    for name, run, summary in [
        ("start", _start, "copy the lessons and open JupyterLab on them"),
        ("doctor", _doctor, "send one task through a real worker"),
        ("progress", _progress, "list what you have solved and what comes next"),
        ("route", _route, "choose which lessons to take, and so what comes next"),
        ("copy", _copy, "copy or update the lessons without opening JupyterLab"),
        ("fresh", _fresh, "get a fresh copy of one lesson or file, and keep the old"),
        ("trace", _trace, "run one of your own tasks, for real, and print its timeline"),
        ("audit", audit.run, "find retry pitfalls in your own code"),
        ("new", _new, "make a folder for your team's edition, with an example lesson"),
        ("check", _check, "record your edition's own lessons, and say what is missing"),
        ("book", _book, "build your edition's site"),
    ]:
        summary += course_only if name in COURSE_COMMANDS else ""
        commands.add_parser(name, help=summary, description=summary).set_defaults(run=run)

    command = commands.choices
    audit.add_arguments(command["audit"])
    _add_trace_arguments(command["trace"])
    _add_team_arguments(command)
    command["fresh"].add_argument(
        "lesson",
        metavar="LESSON",
        nargs=None if HAS_COURSE else "?",  # or it would ask for a lesson only to refuse it
        help="its number or its name, or a supporting file such as newscrawler/tasks.py",
    )
    command["route"].add_argument(
        "route", metavar="ROUTE", nargs=None if HAS_COURSE else "?", help="one on the contents page"
    )
    for name in LEARNER_COMMANDS:
        command[name].add_argument(
            "folder",
            metavar="DIR",
            nargs="?",
            type=Path,
            help="your copy of the lessons (default: the copy you are in, else my-lessons)",
        )
    for name in ("start", "copy"):
        which = command[name].add_mutually_exclusive_group()
        which.add_argument(
            "--course",
            type=Path,
            metavar="EDITION",
            help="the folder of a team's edition, which your copy then remembers",
        )
        which.add_argument(
            "--whole-course", action="store_true", help="go back from a team's edition to Retry Lab"
        )
    for name in ("start", "doctor"):
        command[name].add_argument(
            "--docker",
            action="store_true",
            help=f"run Redis and the worker in containers{course_only}",
        )
    command["doctor"].add_argument(
        "--postgres", action="store_true", help=f"also store a result in PostgreSQL{course_only}"
    )
    command["start"].add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )
    return parser


def _add_team_arguments(command: Mapping[str, argparse.ArgumentParser]) -> None:
    command["new"].add_argument(
        "folder",
        metavar="DIR",
        type=Path,
        nargs=None if HAS_COURSE else "?",
        help="a new folder",
    )
    for name in ("check", "book"):
        command[name].add_argument(
            "folder",
            metavar="DIR",
            type=Path,
            nargs="?",
            default=Path(),
            help="the folder with course.toml (default: this one)",
        )
    command["check"].add_argument("lessons", metavar="LESSON", nargs="*", help="only these")


def _add_trace_arguments(trace: argparse.ArgumentParser) -> None:
    trace.description = (
        "Run one task of the project in this folder on a private worker, and print its timeline."
        " This runs your real code, with its real side effects: only brokers and Redis servers"
        " are replaced, and delays are skipped."
    )
    trace.epilog = "Exits with 1 if the timeline names a problem, and 2 if it could not finish."
    trace.add_argument("-A", "--app", required=True, help="the app, as for `celery worker`")
    trace.add_argument("task", metavar="TASK", help="its name, such as orders.tasks.charge")
    trace.add_argument("-a", "--args", default="[]", metavar="JSON", help="such as '[7]'")
    trace.add_argument(
        "-k", "--kwargs", default="{}", metavar="JSON", help="""such as '{"n": 7}'"""
    )
    trace.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="SERVER",
        help="a Redis or a broker that the task may really reach, as HOST:PORT; can be repeated",
    )
    trace.add_argument("--html", type=Path, metavar="FILE", help="also save the picture")
    trace.add_argument(
        "--wait", type=float, metavar="SECONDS", help="how long the tasks may run (default: 40)"
    )


def _trace(args: argparse.Namespace) -> int:
    from retrylab.testing.trace_command import trace_task

    return trace_task(args.app, args.task, args.args, args.kwargs, args.html, args.wait, args.keep)


def _start(args: argparse.Namespace) -> int:
    from retrylab.learner.start import start_locally, start_with_containers
    from retrylab.learner.state import choose_folder

    _copy(args)
    start = start_with_containers if args.docker else start_locally
    return start(choose_folder(args.folder), args.browser)


def _doctor(args: argparse.Namespace) -> int:
    if args.docker or args.postgres:
        require_course(f"retrylab doctor {'--docker' if args.docker else '--postgres'}")
    from retrylab.testing import doctor

    doctor.refuse_both_distributions()
    if HAS_COURSE:
        from retrylab.learner.doctor import examine
    worker = examine(args.docker, args.postgres) if HAS_COURSE else doctor.examine()
    print(f"{worker}\nA task went through the worker and came back. You are ready.")
    return 0


def _progress(args: argparse.Namespace) -> int:
    from retrylab.learner.progress import read_route, read_solved
    from retrylab.learner.report import progress_report
    from retrylab.learner.snapshot import syllabus_of
    from retrylab.learner.state import choose_folder, require_copy

    folder = choose_folder(args.folder)
    require_copy(folder)
    print(progress_report(read_route(folder, syllabus_of(folder)), read_solved(folder)))
    return 0


def _route(args: argparse.Namespace) -> int:
    from retrylab.learner.progress import record_route
    from retrylab.learner.snapshot import syllabus_of
    from retrylab.learner.state import choose_folder, require_copy
    from retrylab.learner.working_copy import update_contents_page

    require_copy(folder := choose_folder(args.folder))
    record_route(folder, syllabus := syllabus_of(folder), args.route)
    if problem := update_contents_page(folder, syllabus):
        print(f"Your route is saved. The contents page was not updated. {problem}", file=sys.stderr)
    return _progress(args)


def _copy(args: argparse.Namespace) -> int:
    from retrylab.learner.report import copy_report
    from retrylab.learner.snapshot import choose_course
    from retrylab.learner.state import choose_folder
    from retrylab.learner.syllabus import OURS
    from retrylab.learner.working_copy import update_copy

    folder = choose_folder(args.folder)
    syllabus, why_stale = choose_course(OURS if args.whole_course else args.course, folder)
    if why_stale:
        print(why_stale, file=sys.stderr)
    print(copy_report(folder, syllabus, update_copy(folder, syllabus)), flush=True)
    return 0


def _fresh(args: argparse.Namespace) -> int:
    from retrylab.learner.snapshot import syllabus_of
    from retrylab.learner.state import choose_folder, require_copy
    from retrylab.learner.working_copy import refresh

    folder = choose_folder(args.folder)
    require_copy(folder)
    changes = refresh(folder, args.lesson, syllabus_of(folder))
    [(name, kept)] = changes.updated.items()
    old = f" Your old one is now {kept.name}." if kept else ""
    print(f"{folder / name} is a fresh copy.{old}", *changes.notes, sep="\n")
    return 0


def _new(args: argparse.Namespace) -> int:
    from retrylab.team.new import new_edition

    print(new_edition(args.folder))
    return 0


def _check(args: argparse.Namespace) -> int:
    from retrylab.learner.syllabus import read_syllabus
    from retrylab.team.check import check_edition

    return 0 if check_edition(read_syllabus(args.folder), args.lessons) else 1


def _book(args: argparse.Namespace) -> int:
    from retrylab.learner.syllabus import read_syllabus
    from retrylab.team.site import SITE, build_site

    syllabus = read_syllabus(args.folder)
    warnings = build_site(syllabus)
    for key, address in [
        ("retrylab_repository", syllabus.address_of_retrylab),
        ("repository", syllabus.is_ours or syllabus.address_of_edition),
    ]:
        if not address:
            print(f"To have the site say what to clone, set `{key}` in course.toml.")
    print(*warnings, f"The site begins at {syllabus.folder / SITE / 'index.html'}.", sep="\n")
    return 1 if warnings else 0
