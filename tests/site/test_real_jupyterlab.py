"""A lesson in a real JupyterLab, clicked through in Chromium."""

import shutil

import pytest
from jupyterlab_page import PATIENCE, run_all, write_notebook
from lessons import ROOT
from playwright.sync_api import TimeoutError as PageTimeout
from playwright.sync_api import expect

from retrylab.course.handler_placement import which_retries

LESSON = "06-handler-placement.ipynb"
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


def test_run_all_ends_with_no_error_and_says_which_worker_it_has(lesson):
    assert lesson.locator(ERRORS).count() == 0
    assert "worker" in lesson.locator(".jp-OutputArea small").first.text_content()


def test_each_answer_gets_its_own_reply(lesson):
    question = lesson.locator(".rl-ask").first
    reply = question.locator(".rl-say")
    assert reply.count() == 0
    for radio, choice in zip(question.locator("input").all(), which_retries.choices, strict=True):
        radio.check()
        expect(reply).to_contain_text(choice.reply.replace("`", ""), timeout=PATIENCE)
        expect(reply).to_contain_class("good" if choice.right else "bad")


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
    for answers, shown in ((".rl-reply", 0), (".rl-panel", 1)):
        board = page.locator(f".rl:has({answers})").first
        board.scroll_into_view_if_needed()
        expect(board.get_by_text("Run this cell to get its controls.")).to_be_visible()
        expect(board.locator(f"{answers}:visible")).to_have_count(shown)
