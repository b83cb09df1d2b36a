"""Reviewing the pull requests, in Chromium."""

import re

import pytest
from accessibility import serious_violations
from built_site import LAPTOP, LESSONS, PHONE
from jupyterlab_page import SETTLE
from playwright.sync_api import expect

LESSON = "notebooks/05-swallowed-retry"
RIGHT = "except FetchError:"  # a line that only that lesson's right attempt has
VERDICT = re.compile(r"You were|breaks a promise|It keeps|Fails in|Passes in|attempt 1")


def review_in(site, fresh, name=LESSON, viewport=LAPTOP, **options):
    address = f"{site.address(name, served=False)}#review-the-pull-requests"
    return fresh(address, viewport, **options).locator(".rl-review")


@pytest.mark.parametrize("name", LESSONS)
def test_a_page_asks_for_a_review_and_not_a_run_and_folds_what_would_spoil_it(site, name):
    article = site.article(name)
    [review] = article.select(".rl-review")
    starter = review.find_previous(class_="cell_input")
    assert starter.text.split()[0].endswith("%%exercise")
    assert not starter.parent.select(".cell_output")
    folds = review.find_parent("section").select(":scope > details")
    assert folds[0].select(".rl-score")
    assert {"Hint 1", "Hint 2", "Solution"} <= {fold.summary.text for fold in folds}
    assert not any(fold.has_attr("open") for fold in folds)
    assert all(fold.find_previous(class_="rl-review") for fold in folds)
    exercise = " ".join(each.text for each in starter.find_parent("section").select("p"))
    assert not re.search(r"(?i)\b(edit|fix|run|copy) the (\S+ )?(cell|exercise)", exercise)
    assert "record_review" not in article.text
    note = starter.find_parent("section").p
    assert note.text.startswith("On this page, you review attempts")
    assert note.a["href"].endswith("welcome.html#start")


def test_before_a_choice_nothing_of_a_verdict_is_drawn_read_aloud_or_quoted(site, fresh):
    review = review_in(site, fresh)
    assert not VERDICT.search(review.inner_text() + review.aria_snapshot())
    below_the_diff = """parts => parts.map(part => Math.round(part.getBoundingClientRect().bottom
        - part.querySelector(".rl-diff").getBoundingClientRect().bottom))"""
    assert len(set(review.locator("fieldset").evaluate_all(below_the_diff))) == 1
    explanation = review.locator(".rl-verdict > p").first.text_content()
    assert explanation[-30:] not in (site.folder / "_static/excerpts.js").read_text()


def test_a_click_shows_that_verdict_alone_and_the_last_gives_a_score(site, fresh):
    review = review_in(site, fresh)
    for done, attempt in enumerate(review.locator("fieldset").all()):
        expect(review.locator(".rl-time:visible")).to_have_count(done)
        expect(review.locator(".rl-tally")).to_be_hidden()
        attempt.get_by_text("Reject", exact=True).click()
        is_right = RIGHT in attempt.locator(".rl-diff").text_content()
        said = "wrong. It keeps every promise." if is_right else "right. It breaks a promise."
        expect(attempt.locator("[aria-live] p:visible")).to_have_text(f"You were {said}")
        expect(attempt.locator(".rl-time")).to_be_visible()
    # The number is a CSS counter, which is in what the browser lays out and not in the document.
    browser = review.page.context.new_cdp_session(review.page)
    snapshot = browser.send("DOMSnapshot.captureSnapshot", {"computedStyles": []})
    laid_out = [
        snapshot["strings"][n] for n in snapshot["documents"][0]["layout"]["text"] if n >= 0
    ]
    assert "You were right about 3 of the 4." in "".join(laid_out)


def test_the_keyboard_does_all_of_it_with_no_script(site, fresh):
    review = review_in(site, fresh, java_script_enabled=False)
    first, keyboard = review.locator("fieldset").first, review.page.keyboard
    first.locator(".rl-diff summary").press("Enter")
    assert "def download" in first.inner_text()
    keyboard.press("Tab")
    assert not VERDICT.search(first.inner_text()), "reaching a button is no choice"
    keyboard.press("Space")
    assert first.locator(".approve").is_visible()
    assert first.locator(".rl-time").is_visible()
    keyboard.press("ArrowRight")
    assert first.locator(".reject").is_visible()
    assert not first.locator(".approve").is_visible()


@pytest.mark.parametrize("name", [LESSON, "notebooks/12-capstone", "notebooks/22-from-nothing"])
@pytest.mark.parametrize(("viewport", "scheme"), [(LAPTOP, "light"), (PHONE, "dark")])
def test_an_answered_review_fits_and_passes_axe(site, fresh, name, viewport, scheme):
    review = review_in(site, fresh, name, viewport, color_scheme=scheme)
    for button in review.get_by_label("Approve").all():
        button.check()
    too_wide = """review => [...review.querySelectorAll(".rl-diff, .rl-time")]
        .filter(box => box.scrollWidth > box.clientWidth + 1
            || box.getBoundingClientRect().right > innerWidth).length"""
    assert review.evaluate(too_wide) == 0
    assert serious_violations(review.page) == []


def test_a_click_leaves_its_button_where_it_was(site, fresh):
    review = review_in(site, fresh)
    for button in review.get_by_role("radio", name="Approve").all():
        button.evaluate("it => scrollBy(0, it.getBoundingClientRect().top - 150)")
        review.page.evaluate(SETTLE)
        before = button.bounding_box()
        review.page.mouse.click(before["x"] + 5, before["y"] + 5)
        expect(button).to_be_checked()
        review.page.evaluate(SETTLE)
        assert button.bounding_box()["y"] == pytest.approx(before["y"], abs=1)
