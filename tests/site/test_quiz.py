"""The placement quiz, as a reader takes it."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from accessibility import serious_violations
from built_site import LAPTOP, PHONE, parsed, words
from lessons import COURSE, ROOT
from playwright.sync_api import expect

from retrylab.course.model import Question

ASKED = tomllib.loads((ROOT / "book/predictions.toml").read_text())["quiz"]
QUESTIONS = [COURSE.find(asked["name"], Question) for asked in ASKED]
STORAGE_OFF = """Object.defineProperty(window, "localStorage", {
    configurable: true, get() { throw new DOMException("Denied", "SecurityError") },
})"""


@pytest.fixture
def arrive(site, fresh):
    return lambda *viewport, **options: fresh(
        site.address("book/quiz", served=False), *viewport, **options
    )


def take(page, wrong=(), unknown=(), skipped=()):
    """Answer each question rightly, but for those with these indexes, and ask for the result."""
    for index, question in enumerate(QUESTIONS):
        radios = page.locator(".quiz-question").nth(index)
        if index in unknown:
            radios.get_by_label("I don't know").check()
        elif index not in skipped:
            rights = [choice.right for choice in question.choices]
            radios.get_by_role("radio").nth(rights.index(index not in wrong)).check()
    page.get_by_role("button", name="Show my result").click()


def lessons_of(*indexes):
    slugs = {slug for index in indexes for slug in ASKED[index]["stands_for"]}
    return [lesson for lesson in COURSE.lessons if lesson.slug in slugs]


def assert_it_recommends(page, lessons):
    rows = [f"{each.title.replace('`', '')} {each.lesson.minutes} min" for each in lessons]
    expect(page.locator(".recommended li:visible")).to_have_text(rows)
    total = sum(each.lesson.minutes for each in lessons)
    expect(page.locator("#advice")).to_contain_text(f"{len(lessons)} lessons, about {total} min")


def test_nothing_names_a_questions_lesson_or_its_answer_before_the_result(arrive):
    page = arrive()
    page.get_by_role("radio").first.check()
    shown = words(page.inner_text("article"))
    for lesson in lessons_of(*range(len(ASKED))):
        assert words(lesson.title) not in shown
    for question in QUESTIONS:
        assert words(question.text) in shown
        assert words(question.answer.reply) not in shown
    expect(page.locator("#quiz :is(a, summary):visible")).to_have_count(0)


@pytest.mark.parametrize(("viewport", "scheme"), [(LAPTOP, "light"), (PHONE, "dark")])
def test_the_result_marks_each_answer_and_recommends_what_was_missed(arrive, viewport, scheme):
    page = arrive(viewport, color_scheme=scheme)
    take(page, wrong=[1], unknown=[3], skipped=[4])
    expect(page.locator("#score")).to_have_text(f"You got {len(ASKED) - 3} of {len(ASKED)} right.")
    expect(page.locator("#score")).to_be_in_viewport(ratio=1)
    marks = ["✓ Right", "✗ Wrong", "✓ Right", "Not known", "Not known", "✓ Right"]
    assert page.locator(".marks b").all_inner_texts()[:6] == marks
    assert_it_recommends(page, lessons_of(1, 3, 4))

    assert words(QUESTIONS[1].answer.reply) not in words(page.inner_text("article"))
    page.get_by_text("Show the answer to question 2").click()
    assert words(QUESTIONS[1].answer.reply) in words(page.inner_text("article"))
    assert serious_violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]


def test_on_a_phone_each_question_fits_one_screen_with_all_of_its_code(arrive):
    for question in arrive(PHONE).locator(".quiz-question").all():
        assert question.bounding_box()["height"] <= PHONE["height"]
        assert question.locator("pre").evaluate("code => code.scrollWidth <= code.clientWidth")


def test_full_marks_leave_the_lessons_that_it_does_not_test(arrive):
    page = arrive()
    take(page)
    tested = lessons_of(*range(len(ASKED)))
    untested = [lesson for lesson in COURSE.lessons if lesson not in tested]
    assert_it_recommends(page, untested)
    expect(page.locator("#untested a")).to_have_count(len(untested))


@pytest.mark.parametrize("storage", ["on", "off"])
def test_one_button_makes_the_advice_the_route_and_answers_no_lessons_question(arrive, storage):
    page = arrive()
    if storage == "off":
        page.add_init_script(STORAGE_OFF)
        page.reload()
    assert page.evaluate("progress.isKept()") == (storage == "on")
    take(page, wrong=[4, 6])
    page.get_by_role("button", name="Make this my route").click()
    page.wait_for_url("**/05-swallowed-retry.html*")
    assert page.evaluate("progress.route().lessons") == [each.slug for each in lessons_of(4, 6)]
    expect(page.locator(".rl-question :checked")).to_have_count(0)
    assert page.evaluate("progress.state('swallowed-retry')") == ""


def test_answers_and_the_result_survive_a_reload_until_it_is_taken_again(arrive):
    page = arrive()
    page.get_by_role("radio").nth(1).check()
    page.goto(page.url)
    expect(page.get_by_role("radio").nth(1)).to_be_checked()
    expect(page.locator("#finish")).to_contain_text(f"answered 1 of {len(ASKED)}")
    take(page, wrong=[1])
    page.reload()
    assert_it_recommends(page, lessons_of(1))
    expect(page.get_by_role("radio").first).to_be_disabled()

    page.get_by_role("button", name="Take the quiz again").click()
    page.reload()
    expect(page.locator("#quiz :checked")).to_have_count(0)
    take(page, wrong=[4])
    assert_it_recommends(page, lessons_of(4))


def test_it_can_be_taken_by_keyboard(arrive):
    page = arrive()
    page.get_by_role("radio").first.focus()
    for question in QUESTIONS:
        page.keyboard.press("Space")
        for _ in range(question.choices.index(question.answer)):
            page.keyboard.press("ArrowDown")
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('pre')"):  # the next question's code
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_be_focused()
    expect(page.locator("#score")).to_contain_text(f"{len(ASKED)} of {len(ASKED)}")
    page.get_by_role("button", name="Take the quiz again").press("Enter")
    expect(page.get_by_role("radio").first).to_be_focused()
    expect(page.get_by_role("radio").first).to_be_in_viewport()


def test_with_no_script_each_question_folds_its_answer_and_its_lessons(arrive):
    page = arrive(java_script_enabled=False)
    expect(page.locator("#quiz button:visible")).to_have_count(0)
    for index, question in enumerate(QUESTIONS):
        fold = page.locator(".quiz-question details").nth(index)
        expect(fold.locator("p")).to_be_hidden()
        fold.locator("summary").press("Enter")
        assert words(f"{question.answer.text} {question.answer.reply}") in words(fold.inner_text())
        expect(fold.get_by_role("link")).to_have_text([each.title for each in lessons_of(index)])


def test_an_edition_with_none_of_its_lessons_has_no_quiz_and_no_link_to_one(tmp_path, fresh):
    parts = "[[parts]]\ntitle = 'All'\nlessons = ['time-limits']"
    (tmp_path / "course.toml").write_text(f"title = 'Ours'\n{parts}")
    command = [Path(sys.executable).with_name("retrylab"), "book", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "quiz" not in done.stdout + done.stderr  # as a warning would
    site = tmp_path / "_build/html"
    assert not (site / "book/quiz.html").exists()
    assert [path for path in site.glob("*/*.html") if "quiz.html" in path.read_text()] == []
    assert "quiz" not in parsed(site / "book/welcome.html").article.text

    page = fresh((site / "book/welcome.html").as_uri())
    expect(page.locator(".facts")).to_contain_text("About 30 minutes for 1 lesson.")
    page.get_by_text("Show what happened").click()
    expect(page.locator(".example a")).to_have_count(0)
    page.get_by_role("link", name="Start the course").click()
    page.wait_for_url("**/10-time-limits.html")
