"""The sidebar, "Previous" and "Next" follow the reader's route."""

import pytest
from accessibility import serious_violations
from built_site import LAPTOP, PHONE
from lessons import COURSE
from playwright.sync_api import expect

PAGES = {lesson.number: f"notebooks/{lesson.path.stem}" for lesson in COURSE.lessons}


def read_to_the_end(page):
    page.get_by_role("button", name="Show the whole lesson").click()
    for reject in page.locator(".rl-review [value=reject]").all():
        reject.check()
    page.locator(".prev-next-footer").scroll_into_view_if_needed()
    expect(page.locator(".bd-docs-nav a.current .finished")).to_have_count(1)


def open_sidebar(page):
    if page.viewport_size == PHONE:
        page.locator("button.primary-toggle:visible").click()
    return page.get_by_role("region", name="Your route and progress")


@pytest.mark.parametrize(
    ("viewport", "served", "scheme"),
    [(LAPTOP, True, "light"), (PHONE, False, "dark")],
    ids=["laptop", "phone-from-files"],
)
def test_the_core_leads_from_its_first_lesson_to_its_end(site, fresh, viewport, served, scheme):
    page = fresh(site.address(PAGES["01"], served), viewport, color_scheme=scheme)
    open_sidebar(page).get_by_role("combobox").select_option("core")
    page.keyboard.press("Escape")
    for at, number in enumerate(["01", "05", "06"], 1):
        expect(page).to_have_url(site.address(PAGES[number], served))
        expect(page.locator(".route-place b")).to_have_text(f"{at} of 3")
        expect(page.locator(".route-place b")).to_be_in_viewport(ratio=1)
        expect(page.locator(".route-end")).to_be_hidden()
        read_to_the_end(page)
        if at < 3:
            page.get_by_role("link", name=f"Next: {at + 1} of 3").click()

    expect(page.locator(".route-end")).to_be_visible()
    expect(page.locator(".right-next")).to_have_count(0)
    expect(page.locator(".left-prev")).to_contain_text("The swallowed retry")
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    assert serious_violations(page) == []
    sidebar = open_sidebar(page)
    expect(sidebar).to_contain_text("3 of 3 finished")
    expect(sidebar.get_by_role("img", name="finished")).to_have_text(["✓"] * 3)
    assert serious_violations(page) == []
    page.keyboard.press("Escape")

    page.locator(".route-end").get_by_role("link", name="On call this week").click()
    expect(page).to_have_url(site.address(PAGES["02"], served))
    expect(page.locator(".right-next")).to_contain_text("I never get a result")


def test_the_welcome_page_starts_a_route(site, fresh):
    page = fresh(site.address("book/welcome"))
    page.locator("#routes [data-route=on-call]").click()
    expect(page).to_have_url(site.address(PAGES["01"]))
    expect(page.locator(".route-place")).to_have_text("On call this week1 of 7")
    page.locator(".left-prev").click()
    expect(page.locator("#routes h2")).to_be_in_viewport()


def test_the_end_names_a_lesson_that_was_left_unfinished(site, fresh):
    page = fresh(site.address(PAGES["06"]) + "?route=core")
    read_to_the_end(page)
    expect(page.locator(".route-end li").first).to_have_text(
        "You have 2 lessons still to finish. Go back to 1. Your first result."
    )


def test_a_lesson_off_the_route_says_so_and_leads_back(site, fresh):
    page = fresh(site.address(PAGES["01"]) + "?route=core")
    read_to_the_end(page)
    page.goto(site.address(PAGES["09"]))
    expect(page.locator(".route-place")).to_contain_text("Not on your route")
    expect(page.locator(".route-note a")).to_have_text("10. Time limits")
    page.get_by_role("link", name="Back to your route: 2 of 3").click()
    expect(page).to_have_url(site.address(PAGES["05"]))


def test_the_quizs_lessons_are_a_route_that_can_be_chosen_again(site, fresh):
    page = fresh(site.address(PAGES["02"]))
    page.evaluate("progress.setRoute('quiz', ['states', 'since-removed', 'deploy'])")
    for slug, title in [("everything", "Where not to call"), ("quiz", "A deploy")]:
        page.get_by_role("combobox").select_option(slug)
        page.reload()
        expect(page.locator(".right-next")).to_contain_text(title)
    expect(page.locator(".route-place b")).to_have_text("1 of 2")


def test_back_to_a_link_that_named_a_route_keeps_a_later_choice(site, fresh):
    page = fresh(site.address(PAGES["01"]) + "?route=core")
    page.locator(".right-next").click()
    page.get_by_role("combobox").select_option("on-call")
    page.go_back()
    expect(page.locator(".right-next")).to_contain_text("Task states")


@pytest.mark.parametrize(
    ("query", "script"), [("", True), ("?route=<b>none", True), ("?route=core", False)]
)
def test_with_no_route_or_no_script_the_themes_links_stay(site, fresh, query, script):
    page = fresh(site.address(PAGES["05"]) + query, java_script_enabled=script)
    expect(page.locator(".left-prev")).to_contain_text("What results cost")
    expect(page.locator(".right-next")).to_contain_text("Handler placement")
