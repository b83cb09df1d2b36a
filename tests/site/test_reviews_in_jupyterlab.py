"""The review that follows "Solved", in JupyterLab on a laptop's screen."""

from jupyterlab_page import SETTLE, run
from lessons import solution_of
from playwright.sync_api import expect

NAME = "swallowed-retry/let-it-through"


def test_it_is_offered_below_the_note_and_answering_it_changes_no_record(start, folder):
    as_a_learner = "import os; del os.environ['PYTEST_CURRENT_TEST']"
    page = start(as_a_learner, f"%%exercise {NAME}\n{solution_of(NAME)}", "pass")
    cells = page.locator(".jp-CodeCell")
    run(cells.nth(1), 2)
    run(cell := cells.nth(2), 3)
    offer = cell.get_by_text("Review the pull requests.")
    offer.wait_for()
    page.evaluate(SETTLE)
    for part in (cell.get_by_text("Solved:"), cell.get_by_text("You have solved 1 of"), offer):
        expect(part).to_be_in_viewport(ratio=0.99)
    expect(cell.locator(".rl-review")).to_be_hidden()

    def records():
        return {path: path.read_bytes() for path in (folder / ".retrylab").glob("*.json")}

    before = records()
    offer.click()
    first, second, *_ = cell.locator(".rl-review fieldset").all()
    expect(cell.locator(".rl-time:visible")).to_have_count(0)
    first.get_by_text("Reject", exact=True).click()
    expect(first.locator(".reject")).to_be_visible()
    expect(cell.locator(".rl-time:visible")).to_have_count(1)
    second.get_by_label("Approve").press("Space")
    expect(second.locator(".approve")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(second.locator(".reject")).to_be_visible()
    assert records() == before != {}
