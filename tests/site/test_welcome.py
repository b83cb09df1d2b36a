"""The welcome page: its first screen, its question, and its ways into the course."""

import re

import pytest
from built_site import PHONE, words
from lessons import COURSE
from playwright.sync_api import expect

from retrylab.course.model import Question

SCREEN = {"width": 1366, "height": 768}
EXAMPLE = COURSE.find("at-least-once/long-countdown", Question)
WRONG = next(choice for choice in EXAMPLE.choices if not choice.right)


@pytest.fixture
def arrive(site, fresh):
    return lambda viewport=SCREEN, **options: fresh(
        site.address("book/welcome", served=False), viewport, **options
    )


@pytest.mark.parametrize("viewport", [SCREEN, PHONE], ids=["laptop", "phone"])
def test_the_first_screen_says_what_it_is_for_whom_and_how_long(site, fresh, viewport):
    page = fresh(site.address("index"), viewport)
    page.wait_for_url(site.address("book/welcome"))
    article = page.locator("article")
    for text in ("course on Celery", "Python developers", f"all {len(COURSE.lessons)} lessons"):
        expect(article.get_by_text(text)).to_be_in_viewport(ratio=1)
    hours = re.search(r"About ([\d.]+) hours", article.inner_text())[1]
    assert abs(float(hours) * 60 - sum(each.lesson.minutes for each in COURSE.lessons)) <= 15
    for name in ("Start: ", "5-minute placement quiz"):
        expect(article.get_by_role("link", name=name)).to_be_in_viewport(ratio=1)


def test_a_laptop_has_the_whole_question_on_its_first_screen_and_none_of_its_answer(arrive):
    page = arrive()
    expect(page.locator(".example")).to_be_in_viewport(ratio=1)
    page.get_by_label(WRONG.text).check()
    assert not re.search("put back|visibility|(three|3) copies", page.inner_text("article"))


@pytest.mark.parametrize("script", [True, False], ids=["script", "no script"])
def test_the_reply_and_the_run_follow_the_guess_by_keyboard(arrive, script):
    page = arrive(java_script_enabled=script)
    reply, run = page.locator(".replies > :visible"), page.locator(".rl-time")
    page.get_by_role("radio").first.press("Space")
    expect(run).to_be_hidden()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(run).to_be_visible()
    page.keyboard.press("Shift+Tab")
    for choice in EXAMPLE.choices:
        verdict = "Your guess was right" if choice.right else "Not what you guessed"
        assert words(reply.inner_text()).startswith(f"{verdict} {words(choice.reply)}")
        page.keyboard.press("ArrowDown")


def test_with_no_guess_it_gives_the_answer_and_the_whole_run_comes_into_view(arrive):
    page = arrive()
    page.get_by_text("Show what happened").click()
    expect(page.locator(".replies > :visible")).to_contain_text(EXAMPLE.answer.text)
    expect(page.locator(".rl-time")).to_be_in_viewport(ratio=1)


def test_it_shows_the_very_run_that_the_lesson_stores(site):
    welcome, lesson = site.article("book/welcome"), site.article("notebooks/14-at-least-once")
    assert welcome.select_one(".rl-time").text == lesson.select_one(".rl-time").text


def test_a_guess_survives_a_reload_and_starts_no_lesson(arrive):
    page = arrive()
    page.get_by_label(WRONG.text).check()
    page.goto(page.url)
    expect(page.get_by_label(WRONG.text)).to_be_checked()
    assert page.evaluate("progress.state('at-least-once')") == ""
    expect(page.get_by_role("link", name="Start: ")).to_be_visible()


@pytest.mark.parametrize("route", COURSE.routes, ids=lambda route: route.slug)
def test_a_card_starts_its_route(arrive, route):
    page = arrive()
    page.locator(".route-cards li", has_text=route.title).click()
    page.wait_for_url(f"**/{route.lessons[0].path.stem}.html")
    assert page.evaluate("progress.route().slug") == route.slug
    page.go_back()
    expect(page.locator(".route-cards [aria-current]")).to_have_text(route.title)
    length = page.locator(".route-cards [aria-current] + .length").inner_text()
    expect(page.locator(".bd-sidebar-primary")).to_contain_text(length)


def test_a_returning_reader_continues_where_they_were(site, arrive):
    page = arrive()
    welcome, second = page.url, COURSE.routes[0].lessons[1]
    page.get_by_role("link", name="Start: ").click()
    page.wait_for_url("**/01-first-result.html")
    page.goto(site.address(f"notebooks/{second.path.stem}", served=False))
    page.get_by_role("radio").first.check()
    page.goto(welcome)
    expect(page.get_by_role("link", name="Start: ")).to_be_hidden()
    page.locator("article").get_by_role("link", name=f"Continue: {second.title}").click()
    page.wait_for_url(f"**/{second.path.stem}.html")


def test_a_reader_who_has_finished_their_route_is_offered_the_others(site, fresh):
    page = fresh(site.address("notebooks/02-states"))
    page.evaluate("progress.setRoute('quiz', ['states']), progress.finish()")
    page.goto(site.address("book/welcome"))
    page.get_by_role("link", name="Route finished: choose another").click()
    expect(page.locator(".route-cards")).to_be_in_viewport()
