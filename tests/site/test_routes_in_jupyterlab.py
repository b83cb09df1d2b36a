"""A learner chooses a route on the contents page, with no terminal."""

from dataclasses import replace

from jupyterlab_page import PATIENCE, run
from lessons import COURSE, every
from playwright.sync_api import expect

from retrylab.learner.chapter import EXERCISE
from retrylab.learner.contents import contents_page
from retrylab.learner.progress import ROUTE_FILE, read_route
from retrylab.team.cells import shown_solution

NAME = "first-result/bring-it-back"
LESSON, INDEX = every(EXERCISE)[NAME]


def test_a_click_chooses_a_route_and_solved_then_follows_it(start, folder):
    as_a_learner = "import os; del os.environ['PYTEST_CURRENT_TEST']"
    magic = LESSON.cells[INDEX].source.partition("\n")[0]
    page = start(as_a_learner, f"{magic}\n{shown_solution(LESSON.cells, INDEX)}", "pass")
    cells, tabs = page.locator(".jp-CodeCell"), page.locator("#jp-main-dock-panel .lm-TabBar-tab")
    run(cells.nth(1), 2)
    page.locator(".jp-DirListing-item", has_text="00-contents.md").dblclick()
    contents = page.locator(".jp-MarkdownViewer")
    core = contents.locator("li", has_text="The core in about an hour")

    (folder / ROUTE_FILE).write_text('{"format": 2}')
    core.get_by_role("link", name="Take this route").click()
    expect(core).to_contain_text("comes from a newer Retry Lab", timeout=PATIENCE)
    (folder / ROUTE_FILE).unlink()
    core.get_by_role("link", name="Take this route").press("Enter")
    expect(core).to_contain_text("✓ Your route", timeout=PATIENCE)
    expect(contents.get_by_text("0 of 3 exercises on your route")).to_be_in_viewport()
    assert read_route(folder, COURSE).slug == "core"

    tabs.first.click()
    run(cells.nth(2), 3)
    note = cells.nth(2).locator(".rl-say", has_text="1 of 3 exercises on your route")
    note.get_by_role("link", name="The swallowed retry").click()
    expect(tabs.and_(page.locator(".jp-mod-current"))).to_contain_text("05-swallowed-retry")


def test_a_teams_dollar_signs_are_not_mathematics(start, folder):
    about = "Costs $5 or $6, in `$HOME`"
    priced = replace(COURSE, routes=[replace(COURSE.routes[0], about=about), COURSE.routes[-1]])
    # The formula shows when JupyterLab has been through the page for them.
    (folder / "0-priced.md").write_bytes(contents_page(priced, None) + b"\n$x$\n")
    page = start()
    page.locator(".jp-DirListing-item", has_text="0-priced.md").dblclick()
    shown = page.locator(".jp-MarkdownViewer")
    expect(shown.locator("mjx-container")).to_have_count(1)
    expect(shown).to_contain_text(about.replace("`", ""))
