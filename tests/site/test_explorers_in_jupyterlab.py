"""Explorers and crash reports in a real JupyterLab, on a laptop's screen."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from jupyterlab_page import PATIENCE, SETTLE, has_run, run
from playwright.sync_api import expect

from retrylab.course import handler_placement
from retrylab.notebook.boards import describe

PLACEMENT = 'explore("handler-placement/explorer")'
SETTINGS = handler_placement.explorer.settings
SWALLOWED = ("`try` body", "`except Exception`", "`self.retry()`")
GUARDED = ("`try` body", "guarded by `TaskPredicate`", "`self.retry()`")
JUST_NOW = "Ran on the worker just now"
OUTCOMES = re.compile("swallowed|safe")


@pytest.fixture
def shown(start):
    """Run these cells, and return the last."""

    def run_each(*cells):
        page = start(*cells, "1 + 1")
        for number in range(1, len(cells) + 1):
            run(cell := page.locator(".jp-CodeCell").nth(number), number + 1)
        return cell

    return run_each


def button(cell, setting):
    return cell.get_by_title(f"{describe(setting)}: ")


def has_outcome(cell, text):
    expect(cell.locator(".rl-outcome")).to_have_text(text, timeout=PATIENCE)


def violations(cell):
    found = Axe().run(cell.page, context=".rl-explorer, .rl-crash").response["violations"]
    serious = [rule for rule in found if rule["impact"] in ("serious", "critical")]
    return [(rule["id"], rule["nodes"][0]["html"]) for rule in serious]


def test_a_grid_fills_in_as_it_is_tried_and_shift_enter_loses_nothing(shown):
    cell = shown(PLACEMENT)
    explorer, buttons = cell.locator(".rl-explorer"), cell.locator(".rl-grid button:visible")
    expect(buttons).to_have_text(["?"] * 28)
    expect(cell.locator(".rl-worker")).to_contain_text("def fetch")
    assert not OUTCOMES.search(explorer.aria_snapshot())
    assert len(set(buttons.evaluate_all("all => all.map(button => button.className)"))) == 1
    expect(cell.get_by_title(OUTCOMES)).to_have_count(0)
    widths = buttons.evaluate_all("all => all.map(button => button.offsetWidth)")
    assert max(widths) - min(widths) <= 1

    button(cell, GUARDED).click()
    has_outcome(cell, f"safe {JUST_NOW}")
    expect(cell.locator(".rl-worker")).to_contain_text("except TaskPredicate:")
    expect(cell.locator(".rl-time")).to_contain_text("Retry reaches the worker")
    button(cell, SWALLOWED).press("Space")
    has_outcome(cell, f"swallowed {JUST_NOW}")
    two_tried = ["swallowed", "?", "?", "safe", *["?"] * 24]
    expect(buttons).to_have_text(two_tried)
    assert violations(cell) == []

    cell.page.keyboard.press("Shift+Enter")
    has_run(cell, 3)
    has_outcome(cell, "swallowed Ran with this cell")
    expect(buttons).to_have_text(two_tried)

    cell.get_by_text("raise self.retry()", exact=True).click()
    expect(buttons).to_have_text(["?"] * 28)
    expect(cell.locator(".rl-worker")).to_contain_text("raise self.retry(")
    expect(cell.locator(".rl-outcome")).not_to_contain_text(OUTCOMES)
    cell.get_by_label("Show all").check()
    expect(buttons).to_have_text([OUTCOMES] * 28)
    cell.get_by_label("Show all").press("Space")
    expect(buttons).to_have_text(["?"] * 28)


def test_the_grid_the_code_and_the_outcome_of_every_placement_fit_on_the_screen(shown):
    cell = shown(PLACEMENT)
    cell.get_by_label("Show all").check()  # the grid is then at its tallest
    cell.locator(".rl-explorer").evaluate("explorer => explorer.scrollIntoView()")
    for setting in sorted(SETTINGS, key=lambda setting: setting[2]):
        cell.get_by_text(describe(setting[2:]), exact=True).dispatch_event("click")
        button(cell, setting).dispatch_event("click")
        code = handler_placement.explorer.experiment(*setting).code
        expect(cell.locator(".rl-worker pre")).to_have_text(code)
        for part in (".rl-bar", ".rl-grid:visible", ".rl-outcome", ".rl-worker", ".rl-caller"):
            expect(cell.locator(part)).to_be_in_viewport(ratio=0.97)
    has_outcome(cell, f"safe {JUST_NOW}")  # of the last, however many runs were under way
    expect(cell.locator(".chosen:visible")).to_have_attribute("title", f"{describe(setting)}: safe")


FRAGILE = """\
from dataclasses import replace
from retrylab.course import at_least_once as module
usual, broken = module.rejecting, []
def fragile(*arguments):
    return broken[1] if broken else usual.{0}(*arguments)
module.rejecting = replace(usual, {0}=fragile)
board = explore("at-least-once/rejecting")
broken.append(True)
board"""


@pytest.mark.parametrize("function", ["experiment", "outcome"])
def test_an_error_in_a_lessons_module_is_shown(shown, function):
    cell = shown(FRAGILE.format(function))
    cell.locator(".rl-grid button").first.click()
    has_outcome(cell, "IndexError: list index out of range")


BILL = """\
%%worker
@app.task(acks_late=True, reject_on_worker_lost=True)
def bill():
    redis_client.incr("total")
    redis_client.set("note", 1)"""
CHECK = """\
from retrylab import crash_test
def billed_once():
    redis_client.delete("total")
    bill.delay().get(timeout=20)
    assert redis_client.get("total") == "1", "it was billed twice"
crash_test(billed_once, ["kill"])"""


def test_a_crash_report_shows_only_the_lines_that_were_struck(shown):
    cell = shown(BILL, CHECK)
    report = cell.locator(".rl-crash")
    marks = report.locator(".rl-cell :is(.rl-unknown, .rl-answer):visible")
    expect(marks).to_have_text(["?"] * 3)
    assert not re.search("failed|held|twice", report.aria_snapshot())

    report.get_by_label("kill before line 4").click()
    expect(report.locator(".rl-panel:visible")).to_contain_text("line 4, and the check held")
    expect(report.locator(".rl-time:visible")).to_contain_text("kills the process just before")
    cell.page.keyboard.press("ArrowDown")
    expect(report.locator(".rl-panel:visible")).to_contain_text("and it was billed twice")
    expect(report.locator(".rl-time:visible")).to_contain_text("between lines 4 and 5")
    expect(marks).to_have_text(["✓ held", "✗ failed", "?"])
    expect(report.get_by_text("failed in 2 of 3 runs")).to_be_hidden()

    report.get_by_label("Show all").check()
    expect(marks).to_have_text(["✓ held", "✗ failed", "✗ failed"])
    expect(report.get_by_text("failed in 2 of 3 runs")).to_be_visible()
    cell.page.evaluate(SETTLE)
    assert violations(cell) == []
