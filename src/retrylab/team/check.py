"""`retrylab check`: record a team's own lessons, and say what is wrong or missing."""

import copy
import itertools
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat

from retrylab.errors import LabError
from retrylab.learner.chapter import EXERCISE, Chapter, slug_of, uses
from retrylab.learner.contents import CONTENTS_PAGE, DIGEST_KEY
from retrylab.learner.files import write_atomically
from retrylab.learner.selection import records_a_review
from retrylab.learner.syllabus import Syllabus
from retrylab.learner.working_copy import update_copy
from retrylab.team import recording, shape
from retrylab.team.cells import named, output_text
from retrylab.team.digest import digest
from retrylab.team.repairs import Answer, answers, unused_files
from retrylab.team.review import Attempt, review_figure, reviews

JSON = "application/json"


def check_edition(syllabus: Syllabus, only: Sequence[str] = ()) -> bool:
    """Check an edition's own lessons and print the findings. Return True if none is a problem."""
    own = {lesson.slug: lesson for lesson in syllabus.own_lessons}
    wanted = [slug_of(Path(name)).replace("_", "-") for name in only] or list(own)
    if unknown := [name for name in wanted if name not in own]:
        raise LabError(
            f"course.toml lists no lesson of your own named {unknown[0]}; "
            f"it has {', '.join(own) or 'none'}."
        )
    failed = 0
    for lesson in (own[name] for name in wanted):
        print(f"notebooks/{lesson.path.name}", flush=True)
        problems = list(dict.fromkeys(list(shape.problems(lesson)) or _record(lesson, syllabus)))
        failed += len(problems)
        _report("problem", problems)
        if not problems:
            print("  Its outputs, answers and graders hold on a real worker.")
            _report("advice", list(shape.advice(lesson, syllabus.repairs)))
    problems = list(_problems_of_the_whole(syllabus)) if not failed else []
    advice = list(_advice_on_the_whole(syllabus)) if not failed else []
    if problems or advice:
        print("course.toml")
        _report("problem", problems)
        _report("advice", advice)
    if failed := failed + len(problems):
        print(f"\n{failed} problem{'s' * (failed > 1)} to mend.")
    else:
        print(f"\nNo problems. Lessons: {len(syllabus.lessons)}, of which your own: {len(own)}.")
    return not failed


def _report(kind: str, findings: list[str]) -> None:
    for finding in findings:
        print(f"  {kind}: {finding}", flush=True)


def _record(lesson: Chapter, syllabus: Syllabus) -> list[str]:
    """Run a lesson and its graders, store its outputs, and return its problems."""
    before = lesson.path.read_bytes()
    stored = nbformat.reads(before.decode("utf-8-sig"), as_version=4)
    if lesson.module.is_file():  # it began as a copy of ours, but our repairs are not for it
        stored.cells = [cell for cell in stored.cells if not records_a_review(cell)]
    try:
        known = list(answers(stored.cells, syllabus.repairs))
        chosen = reviews(known, syllabus.repairs)
        drawn = {each.answer: each.drawn for attempts in chosen.values() for each in attempts}
        first, judged = _run_as_a_learner(stored, syllabus, dict.fromkeys(known) | drawn)
        problems = [found["problem"] for found in judged.values() if found["problem"]]
        problems += shape.wrong_answers(lesson, first.cells)
        fresh = _with_reviews(first, chosen, judged)
        # An output is stored once two runs agree on it.
        if recording.differing(stored, fresh) and not problems:
            second, again = _run_as_a_learner(stored, syllabus, drawn)
            problems += _unstable(first, second)
            agreed = {each: _agreed(judged[each], again[each]) for each in again}
            fresh = _with_reviews(first, chosen, agreed)
    except LabError as error:
        return [str(error)]
    recording.keep_unchanged(stored, fresh)
    fresh.metadata.pop(DIGEST_KEY, None)
    if not problems:
        fresh.metadata[DIGEST_KEY] = digest(lesson, json.loads(nbformat.writes(fresh))["cells"])
    if fresh == stored:  # so that not even its line endings change
        return problems
    if lesson.path.read_bytes() != before:
        return [*problems, "It was saved during the check, so nothing was stored. Check it again."]
    try:
        write_atomically(f"{nbformat.writes(fresh)}\n".encode(), lesson.path.resolve())
    except OSError as error:
        problems.append(f"Its outputs cannot be stored ({error.strerror}).")
    return problems


def _run_as_a_learner(
    notebook: Any, syllabus: Syllabus, graded: Mapping[Answer, str | None]
) -> tuple[Any, dict[Answer, Any]]:
    """Run a lesson in a new copy, so that it can rely on nothing that learners do not get."""
    with tempfile.TemporaryDirectory(prefix="retrylab-check-") as folder:
        update_copy(Path(folder).resolve(), syllabus)
        return run_and_judge(notebook, Path(folder).resolve(), graded)


def run_and_judge(
    notebook: Any, folder: Path, graded: Mapping[Answer, str | None]
) -> tuple[Any, dict[Answer, Any]]:
    """Run a lesson, and then `review.judge` on each of these answers, in the same kernel."""
    cells = [
        "from retrylab.team import repairs as _repairs, review as _review\n"
        f"display({{{JSON!r}: _review.judge(_repairs.{answer!r}, {drawn!r})}}, raw=True)"
        for answer, drawn in graded.items()
    ]
    fresh, outputs = recording.run(notebook, folder, cells)
    return fresh, {each: out[-1].data[JSON] for each, out in zip(graded, outputs, strict=True)}


def _agreed(one: Any, other: Any) -> Any:
    """Keep as much of an attempt's run as two runs agree on: all, its verdict, or nothing."""
    for dropped in ({}, {"timeline": "", "text": ""}):
        first, second = (each.get("run") and each["run"] | dropped for each in (one, other))
        if recording.masked(str(first)) == recording.masked(str(second)):
            return {"run": first}
    return {}


def _with_reviews(run: Any, chosen: dict[Answer, list[Attempt]], judged: dict[Answer, Any]) -> Any:
    """Copy a notebook, and add each exercise's review to the outputs of its cell."""
    notebook = copy.deepcopy(run)
    for starter, attempts in chosen.items():
        runs = {each: shown for each in attempts if (shown := judged[each.answer].get("run"))}
        if {shown["passes"] for shown in runs.values()} == {True, False}:
            figure = review_figure(starter, runs)
            data = {"text/html": figure.html, "text/plain": figure.text}
            cell = notebook.cells[uses(notebook.cells, EXERCISE)[starter.exercise]]
            cell.outputs.append(nbformat.v4.new_output("display_data", data))
    return notebook


def _unstable(first: Any, second: Any) -> Iterator[str]:
    for index in recording.differing(first, second):
        texts = (recording.masked(output_text(run.cells[index].outputs)) for run in (first, second))
        lines = itertools.zip_longest(*(text.splitlines() for text in texts), fillvalue="")
        example = next((f": `{a.strip()}`, then `{b.strip()}`" for a, b in lines if a != b), "")
        yield (
            f"{named(first.cells[index])} gives another output on a second run{example}. "
            "Only task ids and the times in a timeline may vary."
        )


def _problems_of_the_whole(syllabus: Syllabus) -> Iterator[str]:
    for taken in (CONTENTS_PAGE, "book"):
        if (syllabus.notebooks / taken).exists():
            yield f"A learner's copy has a {taken} of its own, so rename notebooks/{taken}."
    for agenda in syllabus.agendas:
        if agenda.slack < 0:
            yield (
                f"The agenda {agenda.title!r} has {agenda.minutes} minutes, and its items take "
                f"{sum(agenda.lengths)}."
            )


def _advice_on_the_whole(syllabus: Syllabus) -> Iterator[str]:
    for agenda in syllabus.agendas:
        if agenda.is_tight and agenda.slack >= 0:
            yield (
                f"The agenda {agenda.title!r} has {agenda.slack} of its {agenda.minutes} minutes "
                "to spare. Ours keep a tenth."
            )
    listed = {lesson.path for lesson in syllabus.lessons}
    for path in sorted(syllabus.notebooks.rglob("*")):
        name = path.relative_to(syllabus.folder).as_posix()
        if "/." in name:
            continue
        if path.suffix == ".ipynb" and path not in listed:
            yield f"No part lists {slug_of(path)}, so learners do not get {name}."
        elif path.is_symlink() and path.is_dir():
            yield f"{name} is a link to a folder, which learners do not get."
    exercises = [name for lesson in syllabus.own_lessons for name in lesson.exercises]
    yield from unused_files(syllabus.repairs, exercises)
