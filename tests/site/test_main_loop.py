"""Predict, explore and repair, as a learner does: in JupyterLab, on a laptop's screen."""

import os
import secrets

import pytest
from jupyterlab_page import PATIENCE, write_notebook
from lessons import NOTEBOOKS
from playwright.sync_api import expect

from retrylab import course
from retrylab.course.model import Explorer

LOAD = "%load_ext retrylab\nfrom retrylab import explore, predict"
# An output is drawn, and JupyterLab answers its new size, in frames of their own.
SETTLE = "async () => { for (let n = 0; n < 10; n++) await new Promise(requestAnimationFrame) }"


@pytest.fixture
def start(open_notebook, folder):
    """Open a notebook of these cells, and run the one that loads the lab."""
    pages = []

    def start_with(*cells):
        name = f"{secrets.token_hex(4)}.ipynb"
        write_notebook(folder / name, LOAD, *cells)
        pages.append(page := open_notebook(name))
        run(page.locator(".jp-CodeCell").first, 1)
        return page

    yield start_with
    for page in pages:
        page.close()


def run(cell, count):
    cell.locator(".cm-line").first.click()
    cell.page.keyboard.press("Shift+Enter")
    has_run(cell, count)


def has_run(cell, count):
    expect(cell.locator(".jp-InputPrompt")).to_have_text(f"[{count}]:", timeout=PATIENCE)


def test_an_answer_stays_when_shift_enter_runs_its_cell_again(start):
    page = start('predict("swallowed-retry/only-ignore")', "1 + 1")
    cell = page.locator(".jp-CodeCell").nth(1)
    run(cell, 2)
    first, second = (cell.get_by_role("radio").nth(n) for n in range(2))
    second.check()
    reply = cell.locator(".rl-say").inner_text()
    page.keyboard.press("Shift+Enter")
    has_run(cell, 3)
    expect(second).to_be_checked()
    expect(cell.locator(".rl-say")).to_have_text(reply)

    first.check()
    page.keyboard.press("Shift+Enter")  # without waiting for the reply
    has_run(cell, 4)
    expect(first).to_be_checked()
    expect(cell.locator(".rl-say")).not_to_have_text(reply)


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


def test_a_cell_of_the_grid_shows_its_setting_by_mouse_and_by_keyboard(start):
    name = "at-least-once/lost-or-rerun"
    settings = course.find(name, Explorer).settings
    page = start(f"explore({name!r})", "1 + 1")
    cell = page.locator(".jp-CodeCell").nth(1)
    run(cell, 2)

    def button(setting):
        return cell.get_by_title(f"{', '.join(setting).replace('`', '')}: ")

    def shows(setting):
        options = [option.replace("`", "") for option in setting]
        expect(cell.locator(".widget-toggle-button.mod-active")).to_have_text(options)
        expect(cell.locator(".chosen")).to_have_count(1)
        expect(button(setting)).to_contain_class("chosen")
        outcome = f"{button(setting).inner_text().strip()} Ran on the worker just now"
        headline = cell.locator(".rl-say:has(+ .rl-sides)")
        expect(headline).to_have_text(outcome, timeout=PATIENCE)
        expect(headline).to_be_in_viewport()

    button(settings[-1]).click()  # all three toggles change
    shows(settings[-1])
    button(settings[0]).press("Space")
    shows(settings[0])
    button(settings[1]).press("Enter")
    shows(settings[1])
