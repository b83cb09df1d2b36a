"""Explorers and crash reports as they are stored, on the site."""

import re

import pytest
from accessibility import serious_violations
from built_site import NOTEBOOK_PAGES, stored, words
from playwright.sync_api import expect

from retrylab.learner.chapter import EXPLORER

PLACEMENT = "notebooks/06-handler-placement"
LAPTOP = {"width": 1366, "height": 645}  # what a browser leaves of a screen that is 768 px high
SMALL_PHONE = {"width": 375, "height": 667}
MARKS = ".rl-cell :is(.rl-unknown, .rl-answer):visible"

with_explorers = pytest.mark.parametrize(
    "name", [n for n, page in NOTEBOOK_PAGES.items() if page.uses(EXPLORER)]
)
with_crash_tests = pytest.mark.parametrize(
    "name",
    [
        n
        for n, page in NOTEBOOK_PAGES.items()
        if any("crash_test(" in c.source for c in page.code_cells)
    ],
)


@pytest.fixture
def read(site, visit):
    """Open a whole lesson from its file, with no script unless one is asked for."""

    def open_lesson(name, viewport=LAPTOP, script=False, **options):
        address = site.address(name, served=False)
        page = visit(address, viewport, java_script_enabled=script, **options).page
        if script:
            page.get_by_role("button", name="Show the whole lesson").first.click()
        page.evaluate("document.querySelectorAll('.cell details').forEach(d => d.open = true)")
        return page

    return open_lesson


def each_grid(form):
    """Set the toggles for each grid in turn, by keyboard, and yield it."""
    for page in form.locator(".rl-page").all():
        for option in page.get_attribute("class").split()[1:]:
            form.locator(f"[value={option}]").press("Space")
        yield page.locator(".rl-grid")


LOOKS = """cells => cells.map(cell => {
    const {color, background, border} = getComputedStyle(cell);
    return [cell.innerText.split(":").pop().trim(), cell.title, color, background, border].join();
})"""
SHOWN = """form => {
    const shown = selector => [...form.querySelectorAll(selector)].filter(e => e.offsetParent);
    return shown(".rl-cell:has(:checked), .rl-outcome b").map(part => part.innerText);
}"""


@with_explorers
def test_each_outcome_is_hidden_until_its_cell_is_chosen_by_keyboard_with_no_script(read, name):
    notebook, page = NOTEBOOK_PAGES[name], read(name)
    explorers = page.locator(".rl-explorer").all()
    for index, form in zip(notebook.uses(EXPLORER).values(), explorers, strict=True):
        seen = []
        for grid in each_grid(form):
            cells = grid.locator(".rl-cell")
            assert len(set(cells.evaluate_all(LOOKS))) == 1
            widths = cells.evaluate_all("cells => cells.map(cell => cell.offsetWidth)")
            assert max(widths) - min(widths) <= 1
            expect(grid.get_by_role("radio", name=re.compile(r": \?$"))).to_have_count(len(widths))
            expect(form.locator(":is(.good, .bad, .open, .rl-time):visible")).to_have_count(0)

            cells.first.locator("input").press("Space")
            for _ in widths:
                cell, outcome = form.evaluate(SHOWN)
                assert cell.endswith(outcome)
                seen.append(words(cell))
                page.keyboard.press("ArrowRight")
        # What the page shows must be what nbval checks for that setting.
        assert sorted(seen) == sorted(map(words, stored(notebook, index).splitlines()))


CUT_OFF = """grid => [...grid.children].filter(part => part.offsetParent)
    .filter(part => part.getBoundingClientRect().right > innerWidth
        || part.scrollWidth > part.clientWidth + 1)
    .map(part => part.innerText)"""


@with_explorers
def test_a_phone_shows_every_column_of_a_grid_with_all_its_answers(read, name):
    for form in read(name, SMALL_PHONE, has_touch=True).locator(".rl-explorer").all():
        form.get_by_label("Show all").tap()
        for grid in each_grid(form):
            expect(grid.locator(".rl-answer:visible")).to_have_count(grid.locator("input").count())
            assert grid.evaluate(CUT_OFF) == []


# The lowest edge of the grid, the outcome and the code, for each cell of a grid.
HEIGHTS = """grid => [...grid.querySelectorAll("input")].map(cell => {
    cell.click();
    const parts = cell.form.querySelectorAll(".rl-outcome, .rl-worker, .rl-caller");
    const bottom = Math.max(...[grid, ...parts].map(p => p.offsetParent
        ? p.getBoundingClientRect().bottom : -Infinity));
    return bottom - cell.form.getBoundingClientRect().top;
})"""


def test_the_grid_the_code_and_the_outcome_of_every_placement_fit_on_the_screen(read):
    page = read(PLACEMENT)
    room = LAPTOP["height"] - page.locator(".bd-header-article").bounding_box()["height"]
    for form in page.locator(".rl-explorer").all():
        form.get_by_label("Show all").check()  # the grid is then at its tallest
        for grid in each_grid(form):
            assert 300 < max(grid.evaluate(HEIGHTS)) <= room


@pytest.mark.parametrize(("script", "first"), [(True, "swallowed"), (False, "?")])
def test_a_script_keeps_the_cells_that_were_tried(read, script, first):
    form, other = read(PLACEMENT, script=script).locator(".rl-explorer").all()
    for column in (0, 3):
        form.locator(".rl-cell").nth(column).click()
    expect(form.locator(MARKS)).to_have_text([first, "?", "?", "safe", *["?"] * 24])
    expect(form.locator(".rl-worker:visible")).to_contain_text("except TaskPredicate:")
    expect(other.locator(MARKS)).to_have_text(["?"] * 28)

    form.locator(".rl-bar").get_by_text("raise self.retry()").click()
    expect(form.locator(MARKS)).to_have_text(["?"] * 28)
    expect(form.locator(".rl-worker:visible")).to_contain_text("raise self.retry(")
    expect(form.locator(".rl-time:visible")).to_have_count(0)


@with_crash_tests
def test_each_strike_shows_its_own_run_with_no_script(read, name):
    page, notebook = read(name), NOTEBOOK_PAGES[name]
    cells = [n for n, cell in enumerate(notebook.cells) if cell.cell_type == "code"]
    texts = [stored(notebook, n) for n in cells if "crash_test(" in notebook.cells[n].source]
    for text, report in zip(texts, page.locator(".rl-crash").all(), strict=True):
        assert not re.search("failed|held|✓|✗", report.aria_snapshot())
        assert len(set(report.locator(".rl-cell").evaluate_all(LOOKS))) == 1
        marks = "".join(re.findall(r"^[.X ]+(?= \d|# after)", text, re.MULTILINE)).split()
        for mark, cell in zip(marks, report.locator(".rl-cell input").all(), strict=True):
            cell.press("Space")
            said = report.locator(".rl-panel > .rl-say:visible").inner_text()
            assert said.endswith("the check held.") == (mark == ".")
            where = re.search(r"(between|just|within|after) .*?(?=, and)", said)[0]
            expect(report.locator(".rl-time:visible")).to_contain_text(where)

        report.get_by_label("Show all").press("Space")
        signs = [{".": "✓ held", "X": "✗ failed"}[mark] for mark in marks]
        expect(report.locator(MARKS)).to_have_text(signs)
        expect(report.get_by_text(text.partition("\n")[0])).to_be_visible()
        for finding in report.locator(".rl-findings input").all():
            finding.press("Space")
            expect(report.locator(".rl-panel > .rl-say:visible")).to_contain_class("bad")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_uncovered_answers_pass_axe(read, scheme):
    page = read("notebooks/14-at-least-once", script=True, color_scheme=scheme)
    for board in page.locator(".rl-explorer, .rl-crash").all():
        board.get_by_label("Show all").check()
        board.locator(".rl-cell").first.click()
    assert serious_violations(page) == []
