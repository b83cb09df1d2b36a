"""What the site remembers in the browser, and what it does when it cannot."""

import json
from contextlib import suppress

import pytest
from built_site import PHONE
from playwright.sync_api import expect

LESSON = "notebooks/05-swallowed-retry"
OTHER = "notebooks/01-first-result"
STORED = "({...localStorage})"
OFF = """Object.defineProperty(window, "localStorage", {
    configurable: true, get() { throw new DOMException("Access is denied", "SecurityError") },
})"""
FILL = """() => {
    let filler = "";
    for (let size = 1 << 23; size; size >>= 1) {
        try {
            localStorage.setItem("filler", filler + "x".repeat(size));
            filler += "x".repeat(size);
        } catch {}
    }
}"""


def choices(page, number=0):
    return page.locator(".rl-question").nth(number).locator("input")


def answer(page, number=0, choice=1):
    choices(page, number).nth(choice).check()
    page.get_by_role("button", name="Show what happened").click()


def ours(page):
    return {key: text for key, text in page.evaluate(STORED).items() if "retrylab" in key}


def come_back(page):
    address = page.url
    page.goto("about:blank")
    page.goto(address)


@pytest.mark.parametrize("served", [True, False], ids=["served", "from-files"])
def test_a_lesson_reopens_at_the_last_answer_and_shows_no_later_one(site, fresh, served):
    page = fresh(site.address(LESSON, served))
    answer(page)
    answer(page, 1, 2)
    replies = page.locator(".rl-reply:visible").all_inner_texts()
    come_back(page)
    expect(choices(page, 1).nth(2)).to_be_checked()
    expect(page.locator(".rl-reply:visible")).to_have_text(replies, use_inner_text=True)
    expect(page.locator(".rl-reply:visible").last).to_be_in_viewport()
    expect(page.get_by_text("You had got to here")).to_be_in_viewport()
    expect(page.locator("#take-away > h2")).to_be_hidden()
    expect(page.locator(".bd-docs-nav").get_by_role("img", name="started")).to_have_text("◐")
    page.get_by_role("link", name="Go to the top").click()
    expect(page.locator("article h1")).to_be_in_viewport()


def test_a_guess_that_is_not_yet_shown_stays_a_guess(site, fresh):
    page = fresh(site.address(LESSON))
    choices(page).nth(1).check()
    page.reload()
    expect(page.locator(".pause")).to_contain_text("Your guess is recorded")
    expect(page.locator(".rl-reply:visible")).to_have_count(0)


def test_back_returns_to_the_same_spot(site, fresh):
    page = fresh(site.address(LESSON))
    answer(page)
    page.locator(".pause").scroll_into_view_if_needed()
    page.locator(".bd-docs-nav").get_by_role("link", name="Setup").click()
    expect(page).to_have_url(site.address("book/setup"))
    page.go_back()
    expect(choices(page).nth(1)).to_be_checked()
    expect(page.locator(".pause")).to_be_in_viewport()


def test_what_a_link_shows_is_not_spoiled_for_a_later_visit(site, fresh):
    page = fresh(site.address(LESSON) + "#take-away")
    expect(page.locator("#take-away > h2")).to_be_in_viewport()
    page.goto(site.address(OTHER))
    assert ours(page) == {}
    page.goto(site.address(LESSON))
    expect(page.locator("#take-away > h2")).to_be_hidden()


def test_a_link_to_a_section_shows_its_own_results_and_no_later_ones(site, fresh):
    page = fresh(site.address(LESSON) + "#the-swallowed-retry")
    expect(page.locator(".rl-time:visible")).to_have_count(0)
    page.evaluate("location.hash = 'after-the-release'")
    expect(page.locator("#after-the-release > h2")).to_be_in_viewport()
    expect(page.locator("#after-the-release .rl-time").first).to_be_visible()
    expect(page.locator("#take-away > h2")).to_be_hidden()


def test_a_lesson_is_finished_by_its_review_and_not_by_a_jump_to_its_end(site, fresh):
    page = fresh(site.address(LESSON))
    page.evaluate("location.hash = 'take-away'")
    expect(page.locator("#take-away > h2")).to_be_in_viewport()
    page.locator(".prev-next-footer").scroll_into_view_if_needed()
    for reject in page.locator(".rl-review [value=reject]").all():
        expect(page.locator(".bd-docs-nav .started")).to_have_count(1)
        reject.check()
    expect(page.locator(".route-panel")).to_contain_text("1 of")


def test_a_review_is_remembered_and_the_lesson_reopens_at_it(site, fresh):
    page = fresh(site.address(LESSON))
    page.get_by_role("button", name="Show the whole lesson").click()
    attempts = page.locator(".rl-review fieldset")
    attempts.nth(0).locator("[value=reject]").check()
    attempts.nth(1).locator("[value=approve]").check()
    come_back(page)
    checked = page.locator(".rl-review :checked")
    assert checked.evaluate_all("all => all.map(each => each.value)") == ["reject", "approve"]
    expect(page.locator(".rl-review")).to_be_in_viewport()


SWAP = """const [a, b] = form.querySelectorAll("label span");
    [a.innerHTML, b.innerHTML] = [b.innerHTML, a.innerHTML];"""


@pytest.mark.parametrize(
    ("release", "checked"),
    [
        (SWAP, ["c0"]),
        ('form.querySelectorAll("label span")[1].append(" Or not.")', []),
        ('form.querySelector("legend").append(" And after a kill?")', []),
        ('course.lessons[4].questions[0] += "-renamed"', []),
    ],
    ids=["reordered", "reworded", "another-question", "another-name"],
)
def test_an_answer_never_moves_to_another_choice(site, fresh, release, checked):
    page = fresh(site.address(LESSON))
    answer(page)
    page.add_init_script(f"""document.addEventListener("DOMContentLoaded", () => {{
        const form = document.querySelector(".rl-question"); {release}
    }})""")
    page.reload()  # after which a browser restores a form too, by position
    found = page.locator(".rl-question :checked")
    assert found.evaluate_all("all => all.map(each => each.value)") == checked


def test_two_tabs_lose_nothing_and_show_each_others_progress(site, fresh):
    first = fresh(site.address(LESSON))
    second = first.context.new_page()
    second.goto(site.address(OTHER))
    answer(first)
    answer(second, choice=0)
    second.get_by_role("combobox").select_option("core")
    answer(first, 1)
    expect(first.locator(".route-place")).to_contain_text("2 of 3")
    expect(first.locator(".route-panel .started")).to_have_count(2)
    for page, count in [(first, 2), (second, 1)]:
        page.reload()
        expect(page.locator(".rl-question :checked")).to_have_count(count)


def test_two_editions_on_one_origin_neither_mix_nor_clear_each_other(site, fresh):
    with suppress(FileExistsError):
        site.folder.with_name("html-2").symlink_to(site.folder)
    page = fresh(site.address(LESSON) + "?route=core")
    answer(page)
    before = ours(page)
    page.goto(f"{site.url}-2/{LESSON}.html")
    expect(page.locator(".rl-question :checked")).to_have_count(0)
    expect(page.get_by_role("combobox")).to_have_value("everything")
    answer(page, choice=0)
    page.get_by_role("button", name="Clear progress").click()
    with page.expect_navigation():
        page.get_by_role("button", name="Clear everything").click()
    assert ours(page) == before


def test_clearing_takes_a_second_button_and_reaches_every_tab(site, fresh):
    page = fresh(site.address(LESSON) + "?route=core")
    answer(page)
    other = page.context.new_page()
    other.goto(site.address(LESSON))
    before, clear = ours(page), page.get_by_role("button", name="Clear progress")
    clear.dblclick()
    clear.press("Enter")
    page.keyboard.press("Enter")
    assert ours(page) == before

    clear.click()
    with page.expect_navigation(), other.expect_navigation():
        page.get_by_role("button", name="Clear everything").click()
    for tab in (page, other):
        expect(tab.locator(".pause")).to_contain_text("Guess first")
        expect(tab.locator(".rl-question :checked, .rl-time:visible")).to_have_count(0)
    assert ours(page) == {}


def test_nothing_is_sent_or_put_in_a_cookie(site, fresh):
    page, requests = fresh(site.address(LESSON)), []
    page.wait_for_load_state("networkidle")
    page.on("request", lambda request: requests.append(request))
    answer(page)
    page.get_by_role("combobox").select_option("core")
    assert [each.url for each in requests if each.resource_type != "font"] == []
    assert page.context.cookies() == []


@pytest.mark.parametrize("storage", ["off", "full"])
def test_with_no_storage_a_lesson_a_route_and_the_theme_still_work(site, fresh, storage):
    page = fresh(site.address("book/glossary"), PHONE)
    page.add_init_script(OFF) if storage == "off" else page.evaluate(FILL)
    page.goto(site.address(OTHER))
    answer(page)
    expect(page.locator(".rl-reply:visible")).to_have_count(1)
    page.locator("button.theme-switch-button:visible").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.locator("button.primary-toggle:visible").click()
    expect(page.get_by_text("not saving your progress")).to_be_visible()
    page.get_by_role("combobox").select_option("core")
    page.keyboard.press("Escape")
    page.locator(".right-next").click()
    expect(page.locator(".route-place")).to_contain_text("2 of 3")
    page.goto(site.address("search") + "?q=TaskPredicate")
    expect(page.locator("#search-results a").first).to_be_visible()


@pytest.mark.parametrize("text", ["{", "null", "7", '"<b>x"', '{"length": 1}', '[["states"], 7]'])
def test_corrupt_values_and_other_formats_are_passed_over_and_kept(site, fresh, text):
    page, errors = fresh(site.address(LESSON)), []
    page.on("pageerror", lambda error: errors.append(error))
    page.evaluate("progress.setRoute('quiz', ['swallowed-retry'])")
    answer(page)
    stored = ours(page)
    others = {key.replace(" 1 ", f" {n} "): kept for key, kept in stored.items() for n in (0, 2)}
    assert len(others) == 2 * len(stored) > 0
    spoilt = dict.fromkeys(stored, text) | others
    page.evaluate(f"Object.assign(localStorage, {json.dumps(spoilt)})")
    page.evaluate("history.replaceState({passed: 3}, '')")  # as release 0.2.0 left it
    page.reload()
    expect(page.locator(".rl-question :checked, .rl-time:visible")).to_have_count(0)
    expect(page.get_by_role("combobox")).to_have_value("everything")
    answer(page, choice=0)
    page.reload()
    expect(choices(page).first).to_be_checked()
    assert others.items() <= ours(page).items()
    assert errors == []
