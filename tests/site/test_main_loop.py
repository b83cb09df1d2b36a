"""Predict, explore and repair, as a learner does: in JupyterLab, on a laptop's screen."""

import os
import re

import pytest
from jupyterlab_page import PATIENCE, SETTLE, run, run_all
from lessons import NOTEBOOKS
from nbformat.v4 import new_markdown_cell
from playwright.sync_api import expect

from retrylab.learner.fingerprint import fingerprint
from retrylab.learner.links import relink

[LESSON] = [notebook for notebook in NOTEBOOKS if notebook.slug == "swallowed-retry"]


@pytest.fixture
def lesson(open_notebook):
    with open_notebook(LESSON.path.name) as page:
        page.get_by_role("button", name="Show the whole lesson").dispatch_event("click")
        yield page


def exercise_with_its_neighbours(lesson):
    [cells] = [notebook.cells for notebook in NOTEBOOKS if notebook.path.stem.endswith(lesson)]
    [at] = [n for n, cell in enumerate(cells) if cell.source.startswith("%%exercise")]
    return cells[at - 1], cells[at].source, cells[at + 1]


def test_shift_enter_on_a_failing_exercise_leaves_the_verdict_in_view(start):
    page = start(*exercise_with_its_neighbours("swallowed-retry"))
    cell = page.locator(".jp-CodeCell").nth(1)
    for count in (2, 3):  # the second run replaces a verdict
        run(cell, count)
        headline = cell.get_by_text("Not yet.")
        headline.wait_for()
        page.evaluate(SETTLE)
        expect(headline).to_be_in_viewport(ratio=0.99)
        expect(cell.locator(".rl-say.bad").first).to_be_in_viewport(ratio=0.99)


def test_a_verdict_does_not_call_back_someone_who_has_gone_to_another_cell(start, folder):
    _, exercise, _ = exercise_with_its_neighbours("swallowed-retry")
    gate = folder / "gate"
    os.mkfifo(gate)  # holds the kernel until the learner has left
    page = start(f"open({str(gate)!r}).read(1);", exercise, "pass\n" * 60, "# elsewhere")
    cells = page.locator(".jp-CodeCell")
    for _ in range(2):
        page.keyboard.press("Shift+Enter")
    expect(cells.nth(2).locator(".jp-InputPrompt")).to_have_text("[*]:")
    page.get_by_text("# elsewhere").click()
    with gate.open("r+b", buffering=0) as opened:  # for reading too, so that this cannot block
        opened.write(b"!")
        cells.nth(2).get_by_text("Not yet.").wait_for(state="attached")
    page.evaluate(SETTLE)
    expect(cells.last).to_be_in_viewport()


def test_a_lesson_opens_with_its_minutes_in_view(open_notebook):
    with open_notebook(LESSON.path.name) as page:
        minutes = page.locator("em", has_text=f"About {LESSON.module.lesson.minutes} minutes")
        expect(minutes).to_be_in_viewport(ratio=1)


def test_hints_and_the_solution_show_nothing_until_they_are_asked_for(lesson):
    cells = lesson.locator(".jp-MarkdownCell:has(details)")
    expect(cells.locator("summary")).to_have_text(["Hint 1", "Hint 2", "Solution"])

    def nothing_shows():
        lesson.evaluate(SETTLE)
        assert cells.locator(".cm-editor:visible").count() == 0
        assert [cell.inner_text().strip() for cell in cells.all()] == [
            "Hint 1",
            "Hint 2",
            "Solution",
        ]

    for cell in cells.all():
        cell.locator("summary").dblclick()  # opens the fold, and closes it
        nothing_shows()

    cells.first.locator(".jp-InputPrompt").dblclick()
    for cell in cells.all():
        expect(cell).to_contain_class("jp-mod-active")
        for key in ("Enter", "Shift+Enter"):
            lesson.keyboard.press(key)
            nothing_shows()

    cells.first.locator("summary").click()
    expect(cells.first.locator("details > p").first).to_be_in_viewport()
    expect(cells.last.locator("pre").first).to_be_hidden()
    cells.last.locator("summary").click()
    expect(cells.last.locator("pre").first).to_be_visible()


def test_reading_a_hint_and_saving_is_not_an_edit(lesson, folder):
    path = folder / LESSON.path.name
    before = path.read_bytes()
    lesson.locator("summary", has_text="Hint 1").click()
    with lesson.expect_response(lambda r: r.request.method == "PUT" and "/contents/" in r.url):
        lesson.keyboard.press("Control+s")
    assert path.read_bytes() != before
    assert fingerprint(path.name, path.read_bytes()) == fingerprint(path.name, before)


def test_a_dropped_name_shows_its_note_and_run_all_goes_on(start):
    page = start(
        "from dataclasses import replace\n"
        "from retrylab.course import swallowed_retry as module\n"
        "module.lesson = replace(module.lesson, dropped=['gone'])",
        'predict("swallowed-retry/gone")',
        'explore("swallowed-retry/gone")',
        "%%exercise swallowed-retry/gone\npass",
        "6 * 7",
    )
    run_all(page)
    expect(page.locator(".jp-OutputArea").last).to_contain_text("42", timeout=PATIENCE)
    kinds = ("question", "explorer", "exercise")
    notes = [re.compile(f"This {kind} .* retrylab fresh swallowed-retry") for kind in kinds]
    expect(page.locator(".rl-say:visible")).to_have_text(notes)


def heading(page, title):
    return page.locator("#jp-main-dock-panel").get_by_role("heading", name=title)


def test_a_link_lands_on_its_term_or_section(start):
    targets = {
        "Broad handler": "../book/glossary.md#broad-handler",
        "TaskPredicate": "../book/glossary.md#taskpredicate",  # in the tab that is already open
        "The scripted site": "../book/lab.md#the-scripted-site",
        "Your turn": f"{LESSON.path.name}#your-turn",  # in a notebook that has yet to be drawn
    }
    links = " ".join(f"[{title}]({target})" for title, target in targets.items())
    page = start(new_markdown_cell(relink(links, LESSON.path)))
    for title in targets:
        page.locator("#jp-main-dock-panel .lm-TabBar-tab").first.click()
        page.get_by_role("link", name=title).click()
        expect(heading(page, title)).to_be_in_viewport(ratio=0.9)
        page.evaluate(SETTLE)
        expect(heading(page, title)).to_be_in_viewport(ratio=0.9)


def test_a_replay_steps_by_click_and_by_key_and_shift_enter_goes_on(start):
    page = start(
        "%%worker\n@app.task\ndef one():\n    return 1", "timeline(one.delay()).replay()", "1 + 1"
    )
    cells = page.locator(".jp-CodeCell")
    run(cells.nth(1), 2)
    run(cells.nth(2), 3)
    replay = page.locator(".rl-replay")
    steps = replay.get_by_role("radio")

    for step in (1, 2):  # Next
        replay.click(position={"x": replay.bounding_box()["width"] - 40, "y": 26})
        expect(steps.nth(step)).to_be_checked()
    for key, step in [("ArrowRight", 3), ("ArrowDown", 4), ("ArrowUp", 3), ("ArrowLeft", 2)]:
        page.keyboard.press(key)
        expect(steps.nth(step)).to_be_checked()
        expect(replay.locator(".rl-say:visible")).to_be_in_viewport()
    page.keyboard.press("Shift+Enter")
    expect(cells.last).to_contain_class("jp-mod-active")
