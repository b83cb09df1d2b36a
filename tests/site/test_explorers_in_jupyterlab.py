"""Explorers and crash reports in a real JupyterLab, on a laptop's screen."""

import re

import pytest
from jupyterlab_page import PATIENCE, run, run_all
from playwright.sync_api import expect

from retrylab import course
from retrylab.course.model import Explorer

JUST_NOW = "Ran on the worker just now"


@pytest.fixture(scope="module")
def lesson(open_notebook):
    page = open_notebook("06-handler-placement.ipynb")
    run_all(page)
    page.get_by_text("Not yet.").wait_for(state="attached")
    return page


@pytest.fixture
def explorer(lesson):
    return lesson.locator(".rl-live:has(.widget-toggle-buttons)").first


def toggle(explorer, option):
    return explorer.locator(".widget-toggle-buttons").get_by_role("button", name=option)


def choose(explorer, option):
    toggle(explorer, option).click()


def outcome_of(explorer):
    return explorer.locator(".rl-say:has(+ .rl-sides)")


def test_a_toggle_runs_the_other_setting_on_the_worker(explorer):
    expect(outcome_of(explorer)).to_have_text("swallowed Ran with this cell")
    choose(explorer, "guarded by TaskPredicate")
    expect(outcome_of(explorer)).to_have_text(f"safe {JUST_NOW}", timeout=PATIENCE)
    expect(explorer.locator(".rl-code").first).to_contain_text("except TaskPredicate:")
    expect(explorer.locator(".rl-time")).to_contain_text("Retry reaches the worker")

    earlier_task = explorer.locator(".rl-title small").inner_text()
    choose(explorer, "bare except:")
    expect(outcome_of(explorer)).to_have_text(f"swallowed {JUST_NOW}", timeout=PATIENCE)
    choose(explorer, "guarded by TaskPredicate")
    expect(outcome_of(explorer)).to_have_text(f"safe {JUST_NOW}", timeout=PATIENCE)
    assert explorer.locator(".rl-title small").inner_text() != earlier_task


def test_toggling_fast_ends_on_the_last_setting(explorer):
    options = ["outside", "bare except:", "finally", "else", "re-raises only", "several calls deep"]
    for option in options:
        toggle(explorer, option).dispatch_event("click")
    expect(outcome_of(explorer)).to_have_text(f"swallowed {JUST_NOW}", timeout=PATIENCE)
    expect(explorer.locator(".rl-code").first).to_contain_text("except Ignore:")
    expect(explorer.locator(".chosen")).to_have_attribute(
        "title", re.compile("^several calls deep")
    )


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


def test_choosing_a_finding_of_a_crash_test_shows_its_first_run(open_notebook):
    page = open_notebook("14-at-least-once.ipynb")
    run_all(page)
    page.get_by_text("Not yet.").wait_for(state="attached")
    report = page.locator(".rl-crash").first
    report.scroll_into_view_if_needed()
    report.get_by_label("A second copy ran between lines 8 and 10").check()
    expect(report.locator(".rl-time:visible")).to_contain_text("pauses it between lines 8 and 9")
