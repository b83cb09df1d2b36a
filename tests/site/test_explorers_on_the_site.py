"""Explorers and crash reports as they are stored, on the site."""

import re

import pytest
from built_site import LAPTOP, LESSONS, PHONE, stored, words
from playwright.sync_api import Locator, expect

from retrylab.course import handler_placement
from retrylab.learner.chapter import EXPLORER


@pytest.mark.parametrize("name", [name for name in LESSONS if LESSONS[name].uses(EXPLORER)])
def test_every_setting_is_reached_by_keyboard_with_no_script(site, visit, name):
    notebook = LESSONS[name]
    page = visit(site.address(name, served=False), java_script_enabled=False).page
    explorers = page.locator(".rl-explorer").all()
    for index, form in zip(notebook.uses(EXPLORER).values(), explorers, strict=True):
        choose_each_cell(page, form, stored(notebook, index))


def test_each_finding_of_a_crash_test_shows_its_run_with_no_script(site, visit):
    [name] = [name for name in LESSONS if name.endswith("at-least-once")]
    page = visit(site.address(name, served=False), java_script_enabled=False).page
    page.locator("details:has(.rl-crash) > summary").press("Enter")
    marks = page.locator(".rl-crash input").all()
    assert len(marks) == 2
    for mark in marks:
        mark.press("Space")
        finding = mark.locator("..").inner_text()
        where = re.search(r"between lines \d+", finding)[0]
        verb = "kills the process" if "killed" in finding else "pauses it"
        assert f"{verb} {where}" in page.locator(".rl-crash .rl-time:visible").inner_text()


SETTING_SHOWN = """form => [
    ...[...form.querySelectorAll("fieldset label")]
        .filter(label => label.offsetParent)
        .filter(label => getComputedStyle(label, "::before").content.includes("●")),
    ...[...form.querySelectorAll(".rl-panel > .rl-say b")].filter(outcome => outcome.offsetParent),
].map(part => part.innerText).join(" ")"""


def setting_shown(form):
    return form.evaluate(SETTING_SHOWN)


def choose_each_cell(page, form, outcomes):
    """What the page shows must be what nbval checks for that setting."""
    form.locator("input:checked").focus()
    shown = []
    for _ in outcomes.splitlines():
        page.keyboard.press("ArrowRight")
        shown.append(words(setting_shown(form)))
        assert shown[-1] == words(form.locator("input:checked").get_attribute("aria-label"))
    assert sorted(shown) == sorted(map(words, outcomes.splitlines()))


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_cells_and_toggles_take_turns_with_no_script(site, visit, viewport):
    address = site.address("notebooks/06-handler-placement", served=False)
    options = {"java_script_enabled": False, "has_touch": viewport is PHONE}
    page = visit(address, viewport, **options).page
    press = Locator.tap if viewport is PHONE else Locator.click
    form, other = page.locator(".rl-explorer").all()
    untouched = setting_shown(other)
    setting = [options[-1] for options in handler_placement.explorer.toggles.values()]
    setting[-1] = "`self.retry()`"  # the other grid would repeat this one, and is left out
    expect(form.locator(".rl-grid table")).to_have_count(1)
    press(form.locator(".rl-grid label").last)
    expect(form.locator(".rl-panel:visible > .rl-say")).to_be_in_viewport()
    assert words(setting_shown(form)).startswith(words(" ".join(setting)))

    for at, options in enumerate(handler_placement.explorer.toggles.values()):
        toggle = form.locator("fieldset:visible").nth(at)
        toggle.evaluate("toggle => toggle.scrollIntoView({block: 'center'})")
        press(toggle.locator("label").first)
        setting[at] = options[0]
        assert words(setting_shown(form)).startswith(words(" ".join(setting)))
        assert 0 < toggle.bounding_box()["y"] < viewport["height"], "the page has scrolled away"
    assert setting_shown(other) == untouched
