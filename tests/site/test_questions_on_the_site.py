"""On the site too, the guess comes first: then the run, and then the explanation."""

import pytest
from built_site import LESSONS, PHONE, words
from playwright.sync_api import expect

from retrylab import course
from retrylab.course.model import Question
from retrylab.learner.chapter import QUESTION

SCREEN = {"width": 1366, "height": 768}
LESSON = "notebooks/05-swallowed-retry"

# The words that show below the button which goes on.
SHOWN_BELOW = """bar => {
    const range = document.createRange();
    range.selectNodeContents(bar.closest("article"));
    range.setStartAfter(bar);
    return [...bar.closest("article").querySelectorAll("p, li, pre, h2, h3, summary")]
        .filter(part => range.intersectsNode(part) && part.checkVisibility() && part.offsetHeight)
        .map(part => part.textContent.slice(0, 60));
}"""

# From the code that a question asks about to the end of the cell that answers it.
HEIGHT = """cell => {
    const cells = [...document.querySelectorAll(".cell")];
    const first = cell.querySelector(".rl-code") ? cell : cells[cells.indexOf(cell) - 1];
    const last = cell.nextElementSibling.querySelector(".cell_input");
    return last.getBoundingClientRect().bottom - first.getBoundingClientRect().top;
}"""


@pytest.fixture
def arrive(site, visit):
    def at(name, fragment="", viewport=SCREEN):
        visit("about:blank")  # or this could count as a reload, which keeps the reader's place
        return visit(site.address(name, served=False) + fragment, viewport).page

    return at


@pytest.mark.parametrize("name", LESSONS)
def test_each_guess_comes_before_its_run_and_its_explanation(arrive, name):
    page = arrive(name)
    bar = page.locator(".pause")
    for number, asked in enumerate(LESSONS[name].uses(QUESTION)):
        question, cell = course.find(asked, Question), page.locator(".tag_predict").nth(number)
        while bar.get_by_role("button", name="Go on").count():
            assert bar.evaluate(SHOWN_BELOW) == []
            bar.get_by_role("button", name="Go on").click()
        assert cell.evaluate(HEIGHT) <= SCREEN["height"], asked

        wrong = next(choice for choice in question.choices if not choice.right)
        cell.get_by_role("radio").nth(question.choices.index(wrong)).check()
        assert bar.evaluate(SHOWN_BELOW) == []
        assert page.locator(".rl-reply:visible").count() == number
        output = cell.locator("~ .cell > details > .cell_output").first
        assert not output.is_visible()

        bar.get_by_role("button", name="Show what happened").press("Enter")
        reply = page.locator(".rl-reply:visible").nth(number)
        expect(reply).to_be_in_viewport(ratio=1)
        assert words(wrong.reply) in words(reply.inner_text())
        expect(output).to_be_in_viewport()


@pytest.mark.parametrize("viewport", [SCREEN, PHONE], ids=["laptop", "phone"])
def test_a_link_shows_its_section_at_once_and_no_later_answer(arrive, viewport):
    page = arrive(LESSON, "#why", viewport)
    expect(page.locator("#why > h2")).to_be_in_viewport()
    expect(page.locator("#take-away > h2")).to_be_hidden()
    page.evaluate("location.hash = 'take-away'")
    expect(page.locator("#take-away > h2")).to_be_in_viewport()


def test_a_skip_shows_the_run_and_a_reload_keeps_it(arrive):
    page = arrive(LESSON)
    page.get_by_role("button", name="Skip the question").click()
    expect(page.locator(".rl-time:visible")).to_have_count(1)
    expect(page.locator(".rl-reply:visible")).to_have_count(0)
    page.reload()
    expect(page.locator(".rl-time:visible")).to_have_count(1)


def test_the_whole_lesson_shows_when_asked_for_or_printed(arrive):
    page = arrive(LESSON)
    page.get_by_role("button", name="Show the whole lesson").click()
    expect(page.locator("#take-away > h2")).to_be_visible()
    page = arrive(LESSON)
    expect(page.locator("#take-away > h2")).to_be_hidden()
    page.pdf()
    expect(page.locator("#take-away > h2")).to_be_visible()
