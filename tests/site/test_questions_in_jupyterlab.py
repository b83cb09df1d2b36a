"""A question hides its explanation until the run, and there is always a way past it."""

import pytest
from jupyterlab_page import PATIENCE, SETTLE, choose_from_menu, has_run, run, run_all
from nbformat.v4 import new_markdown_cell
from playwright.sync_api import expect

from retrylab.course.swallowed_retry import only_ignore

ASK = 'predict("swallowed-retry/only-ignore")'
RIGHT = only_ignore.choices.index(only_ignore.answer)
WRONG = 1 - RIGHT
WHY = new_markdown_cell("## Why\n\nThe explanation.")
LATER = new_markdown_cell("## Later\n\nThe end.")
# What matters here is the output's text, and the lessons' own test has the worker's.
ANSWER = "print('Retry is swallowed')"


def cell(page, index):
    return page.locator(".jp-Notebook .jp-Cell").nth(index)


def text(page, words):
    return page.locator(".jp-RenderedMarkdown").get_by_text(words)


@pytest.fixture
def ask(start):
    def with_answer(answer=ANSWER):
        page = start(ASK, answer, WHY, "1 + 1", LATER)
        run(cell(page, 1), 2)
        return page

    return with_answer


def guess(page, number):
    cell(page, 1).get_by_role("radio").nth(number).click()
    cell(page, 1).get_by_text("Your guess is recorded").wait_for()
    expect(cell(page, 2)).to_contain_class("jp-mod-active")


@pytest.mark.parametrize(
    "answer",
    [ANSWER, "'Retry is swallowed'", "display('Retry is swallowed')"],
    ids=["printed", "returned", "displayed"],
)
def test_the_run_says_who_was_right_and_then_the_explanation_shows(ask, answer):
    page = ask(answer)
    guess(page, RIGHT)
    expect(page.locator(".rl-reply")).to_have_count(0)
    expect(text(page, "The explanation.")).to_be_hidden()
    page.keyboard.press("Shift+Enter")
    expect(cell(page, 2).locator(".rl-reply")).to_contain_text("Your guess was right")
    expect(text(page, "The explanation.")).to_be_in_viewport()

    cell(page, 1).get_by_role("radio").nth(WRONG).click()  # to read another reply
    expect(cell(page, 1).locator(".rl-reply")).to_contain_text("That is not the answer")


def test_a_reply_stays_with_its_own_cell_when_that_runs_again(start):
    page = start(ASK, ANSWER, WHY, 'predict("swallowed-retry/a-plain-retry")', "1 + 1", LATER)
    run(cell(page, 1), 2)
    guess(page, WRONG)
    run(cell(page, 2), 3)
    run(cell(page, 4), 4)
    run(cell(page, 2), 5)
    expect(cell(page, 2).locator(".rl-reply")).to_contain_text("Not what you guessed")
    expect(cell(page, 4)).to_contain_text("Guess, then run")


def test_a_saved_question_still_shows_when_its_kernel_has_gone(ask, open_notebook):
    page = ask()
    cell(page, 1).get_by_role("radio").first.wait_for()
    with page.expect_response(lambda r: r.request.method == "PUT" and "/contents/" in r.url):
        page.keyboard.press("Control+s")
    name = page.locator("#jp-main-dock-panel .lm-TabBar-tabLabel").inner_text()
    choose_from_menu(page, "Kernel", "Shut Down Kernel")
    page.locator("#jp-main-statusbar").get_by_text("No Kernel").wait_for()
    with open_notebook(name) as again:
        expect(again.locator(".rl-question label")).to_have_count(len(only_ignore.choices))


def test_a_guess_stays_when_its_cell_runs_again_and_the_arrow_keys_change_it(ask):
    page = ask()
    guess(page, 0)
    run(cell(page, 1), 3)
    radios = cell(page, 1).get_by_role("radio")
    expect(radios.first).to_be_checked()
    radios.first.press("ArrowDown")
    expect(radios.nth(1)).to_be_checked()
    expect(radios.nth(1)).to_be_focused()


def test_a_run_that_fails_confirms_no_guess_and_explains_nothing(ask):
    page = ask("fetch.delay()")
    guess(page, RIGHT)
    page.keyboard.press("Shift+Enter")
    has_run(cell(page, 2), 3)
    page.evaluate(SETTLE)
    expect(page.locator(".rl-reply")).to_have_count(0)
    expect(text(page, "The explanation.")).to_be_hidden()


def test_a_run_with_no_guess_shows_the_explanation(ask):
    page = ask()
    page.keyboard.press("Shift+Enter")
    expect(text(page, "The explanation.")).to_be_in_viewport()
    expect(page.locator(".rl-reply")).to_have_count(0)


def test_a_skip_passes_one_question_and_leaves_its_cell_ready_to_run(start):
    page = start(ASK, ANSWER, WHY, ASK, ANSWER, LATER)
    page.get_by_role("button", name="Skip the question").click()
    expect(text(page, "The explanation.")).to_be_in_viewport()
    expect(text(page, "The end.")).to_be_hidden()
    expect(cell(page, 2)).to_contain_class("jp-mod-active")
    page.get_by_role("button", name="Show the whole lesson").press("Enter")
    expect(text(page, "The end.")).to_be_in_viewport()


def test_run_all_runs_and_shows_what_was_hidden(start):
    page = start(ASK, ANSWER, WHY, ASK, ANSWER, LATER, "6 * 7")
    run_all(page)
    expect(page.locator(".jp-OutputArea").last).to_contain_text("42", timeout=PATIENCE)
    expect(text(page, "The explanation.")).to_be_visible()
    expect(page.locator(".rl-pause")).to_have_count(0)


@pytest.mark.parametrize(("heading", "prose"), [("Why", "The explanation."), ("Later", "The end.")])
def test_a_link_or_the_table_of_contents_shows_a_section_at_once(start, heading, prose):
    link = new_markdown_cell(f"[there](#{heading})")
    page = start(link, ASK, ANSWER, WHY, "1 + 1", LATER)
    expect(text(page, prose)).to_be_hidden()
    page.get_by_role("link", name="there").click()
    expect(text(page, prose)).to_be_in_viewport()

    page = start(ASK, ANSWER, WHY, "1 + 1", LATER)
    page.get_by_role("tab", name="Table of Contents").click()
    page.locator(".jp-TableOfContents").get_by_text(heading).click()
    expect(text(page, prose)).to_be_in_viewport()
