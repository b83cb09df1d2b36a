"""Verdicts and progress, in JupyterLab on a laptop's screen."""

from jupyterlab_page import SETTLE, run
from lessons import every
from playwright.sync_api import expect

from retrylab.learner.chapter import EXERCISE
from retrylab.team.cells import shown_solution

NAME = "swallowed-retry/let-it-through"
LESSON, INDEX = every(EXERCISE)[NAME]


def test_a_verdict_shows_one_broken_promise_and_a_click_lists_the_rest(start):
    page = start(LESSON.cells[INDEX].source, "pass")
    run(cell := page.locator(".jp-CodeCell").nth(1), 2)
    page.evaluate(SETTLE)
    verdict = cell.locator(".rl:has(> .rl-others)")
    reasons = verdict.locator("> .rl-say:visible, > .rl-others .rl-say:visible")
    expect(reasons).to_have_count(1)
    expect(reasons).to_contain_text("Down once: The URL should not be marked failed")
    for part in (verdict.get_by_text("passes 1 of 5 situations"), reasons):
        expect(part).to_be_in_viewport(ratio=0.99)
    expect(verdict.locator(".rl-time")).to_be_in_viewport(ratio=0.5)
    assert verdict.bounding_box()["height"] <= 650
    verdict.get_by_text("Other situations: 3 failed, 1 passed").click()
    expect(reasons).to_have_count(5)


def test_solved_leads_to_the_next_lesson_and_updates_an_open_contents_page(start):
    as_a_learner = "import os; del os.environ['PYTEST_CURRENT_TEST']"
    page = start(as_a_learner, f"%%exercise {NAME}\n{shown_solution(LESSON.cells, INDEX)}", "pass")
    cells, tabs = page.locator(".jp-CodeCell"), page.locator("#jp-main-dock-panel .lm-TabBar-tab")
    run(cells.nth(1), 2)
    page.locator(".jp-DirListing-item", has_text="00-contents.md").dblclick()
    contents = page.locator(".jp-MarkdownViewer")
    expect(contents).to_contain_text("You have solved 0 of")

    tabs.first.click()
    run(cells.nth(2), 3)
    note = cells.nth(2).locator(".rl-say", has_text="You have solved 1 of")
    expect(note).to_be_in_viewport(ratio=0.99)
    tabs.last.click()
    expect(contents).to_contain_text("You have solved 1 of")
    expect(contents.locator("li", has_text="Solved")).to_contain_text("The swallowed retry")

    tabs.first.click()
    note.get_by_role("link", name="Handler placement").click()
    expect(tabs.and_(page.locator(".jp-mod-current"))).to_contain_text("06-handler-placement")
