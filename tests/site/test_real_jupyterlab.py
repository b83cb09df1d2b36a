"""A lesson in a real JupyterLab, clicked through in Chromium."""

import re
import shutil

import pytest
from jupyterlab_page import PATIENCE, run_all, write_notebook
from lessons import ROOT
from playwright.sync_api import TimeoutError as PageTimeout
from playwright.sync_api import expect

from retrylab.course.handler_placement import which_retries

LESSON = "06-handler-placement.ipynb"
JUST_NOW = "Ran on the worker just now"
ERRORS = "[data-mime-type='application/vnd.jupyter.stderr']"
MARKUP = "<img src=x onerror=document.title='ran'><script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def lesson(open_notebook):
    page = open_notebook(LESSON)
    run_all(page)
    try:
        page.get_by_text("Not yet.").wait_for(state="attached")  # the exercise, which comes last
    except PageTimeout:
        prompts = "".join(page.locator(".jp-InputPrompt").all_text_contents())
        pytest.fail(f"Run All got as far as {prompts} {page.locator(ERRORS).all_text_contents()}")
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


def test_run_all_ends_with_no_error_and_says_which_worker_it_has(lesson):
    assert lesson.locator(ERRORS).count() == 0
    assert "worker" in lesson.locator(".jp-OutputArea small").first.text_content()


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


def test_each_answer_gets_its_own_reply(lesson):
    question = lesson.locator(".rl-live:has(.widget-radio)").first
    reply = question.locator(".rl-say")
    assert reply.count() == 0
    for radio, choice in zip(question.locator("input").all(), which_retries.choices, strict=True):
        radio.check()
        verdict = "Right." if choice.right else "Not quite."
        expect(reply).to_have_text(f"{verdict} {choice.reply.replace('`', '')}", timeout=PATIENCE)


def test_markup_from_a_task_stays_text(open_notebook, folder):
    cells = [
        "%load_ext retrylab\nfrom retrylab import timeline",
        "%%worker\n@app.task\ndef echo(text):\n    print(text)\n    return text",
        f"timeline(echo.delay({MARKUP!r}))",
    ]
    write_notebook(folder / "markup.ipynb", *cells)
    page = open_notebook("markup.ipynb")
    run_all(page)
    returned = page.locator(".rl-time li", has_text="returns")
    expect(returned).to_contain_text("<img src=x onerror=", timeout=PATIENCE)
    assert page.locator(".rl :is(img, script)").count() == 0
    assert page.title() != "ran"


def test_an_untrusted_notebook_shows_one_setting_and_no_reply(open_notebook, folder):
    shutil.copy(ROOT / "notebooks" / LESSON, folder / "untrusted.ipynb")
    page = open_notebook("untrusted.ipynb")
    # JupyterLab strips the forms, and leaves what was in them.
    for kind, shown in ((":not(:has(.rl-grid))", 0), (":has(.rl-grid)", 1)):
        board = page.locator(f".rl:has(.rl-panel){kind}").first
        board.scroll_into_view_if_needed()
        expect(board.get_by_text("Run this cell to get its controls.")).to_be_visible()
        expect(board.locator(".rl-panel:visible")).to_have_count(shown)


def test_choosing_a_finding_of_a_crash_test_shows_its_first_run(open_notebook):
    page = open_notebook("14-at-least-once.ipynb")
    run_all(page)
    page.get_by_text("Not yet.").wait_for(state="attached")
    report = page.locator(".rl-crash").first
    report.scroll_into_view_if_needed()
    report.get_by_label("A second copy ran between lines 8 and 10").check()
    expect(report.locator(".rl-time:visible")).to_contain_text("pauses it between lines 8 and 9")
